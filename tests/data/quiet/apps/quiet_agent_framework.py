import quiet_failures as app
from agent_framework import Agent, tool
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


async def waits():
    clerk = agent("clerk", [app.find_order, tool(app.refund, approval_mode="always_require")])
    return (await clerk.run(app.REQUEST)).user_input_requests


async def streamed():
    return "".join([update.text async for update in agent("clerk", [app.find_order]).run(app.REQUEST, stream=True)])


app.scenario("waits", waits, clerk=[app.both(app.FIND, app.call("refund", {"order_id": 17}))])
app.scenario("streamed_ok", streamed, clerk=[app.FIND, app.DONE])
app.record_all("agent_framework", run)
