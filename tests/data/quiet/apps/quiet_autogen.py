import quiet_failures as app
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openinference.instrumentation.openai import OpenAIInstrumentor

OpenAIInstrumentor().instrument()
INFO = {
    "vision": False,
    "function_calling": True,
    "json_output": False,
    "structured_output": False,
    "family": "unknown",
}


def agent(name, tools):
    client = OpenAIChatCompletionClient(model=name, base_url=app.URL, model_info=INFO)
    return AssistantAgent(name, client, tools=tools, system_message=app.INSTRUCTIONS, max_tool_iterations=app.TURNS)


async def run(team):
    clerk = agent("clerk", [app.find_order, app.refund])
    return (await (agent("lead", [AgentTool(clerk)]) if team else clerk).run(task=app.REQUEST)).messages[-1].content


app.record_all("autogen", run)
