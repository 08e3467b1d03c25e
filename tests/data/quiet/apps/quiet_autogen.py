import quiet_failures as app
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import Swarm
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


async def swarm():
    """With no spans for the model calls, as AutoGen is by default."""
    OpenAIInstrumentor().uninstrument()
    try:
        handoffs = {"lead": ["clerk", "courier"], "clerk": [], "courier": []}
        members = [
            AssistantAgent(
                name,
                OpenAIChatCompletionClient(model=name, base_url=app.URL, model_info=INFO),
                tools=[app.find_order, app.refund],
                handoffs=targets,
            )
            for name, targets in handoffs.items()
        ]
        team = Swarm(members, termination_condition=TextMentionTermination("on its way") | MaxMessageTermination(9))
        return (await team.run(task=app.REQUEST)).stop_reason
    finally:
        OpenAIInstrumentor().instrument()


TO_CLERK = app.call("transfer_to_clerk", {})
app.scenario("swarm_ok", swarm, lead=[TO_CLERK], clerk=[app.FIND, app.DONE])
app.scenario("swarm_error_result", swarm, lead=[TO_CLERK], clerk=[app.call("refund", {"order_id": 17}), app.DONE])
app.scenario("swarm_unknown_tool", swarm, lead=[TO_CLERK], clerk=[app.call("cancel_order", {}), app.DONE])
app.scenario("swarm_speaks_on", swarm, lead=[app.say(f"Anything else, number {n}? SECRET") for n in range(9)])
app.scenario("swarm_says_nothing", swarm, lead=[TO_CLERK], clerk=[app.say("")])
app.scenario(
    "swarm_two_handoffs", swarm, lead=[app.both(TO_CLERK, app.call("transfer_to_courier", {}))], clerk=[app.DONE]
)
app.record_all("autogen", run)
