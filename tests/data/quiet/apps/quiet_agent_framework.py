import quiet_failures as app
from agent_framework import Agent
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient

enable_instrumentation(enable_sensitive_data=True)


def agent(name, tools):
    client = OpenAIChatCompletionClient(model=name, base_url=app.URL, api_key="none")
    client.function_invocation_configuration["max_iterations"] = app.TURNS
    return Agent(client=client, name=name, instructions=app.INSTRUCTIONS, tools=tools)


async def run(team):
    clerk = agent("clerk", [app.find_order, app.refund])
    return (await (agent("lead", [clerk.as_tool()]) if team else clerk).run(app.REQUEST)).text


app.record_all("agent_framework", run)
