import os

import quiet_failures as app
from google.adk.agents import LlmAgent, LoopAgent
from google.adk.agents.run_config import RunConfig
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"


def agent(name, tools):
    return LlmAgent(
        name=name, model=LiteLlm(f"openai/{name}", api_base=app.URL), instruction=app.INSTRUCTIONS, tools=tools
    )


async def run(team):
    clerk = agent("clerk", [app.find_order, app.refund])
    runner = InMemoryRunner(agent("lead", [AgentTool(clerk)]) if team else clerk)
    last = (await runner.run_debug(app.REQUEST, run_config=RunConfig(max_llm_calls=app.TURNS), quiet=True))[-1]
    return last.error_code or last.content.parts[0].text


async def answer_of(first):
    return (await InMemoryRunner(first).run_debug(app.REQUEST, quiet=True))[-1].content.parts[0].text


def desk():
    lead = agent("lead", [])
    members = [agent("clerk", []), agent("courier", [])]
    return answer_of(LlmAgent(name="lead", model=lead.model, instruction=app.INSTRUCTIONS, sub_agents=members))


TO_CLERK, TO_COURIER = (app.call("transfer_to_agent", {"agent_name": name}) for name in ("clerk", "courier"))
app.scenario("transfer_ok", desk, lead=[TO_CLERK], clerk=[app.SORRY])
app.scenario("transfer_says_nothing", desk, lead=[TO_CLERK], clerk=[app.say(" ")])
app.scenario("transfer_twice", desk, lead=[app.both(TO_COURIER, TO_CLERK)], clerk=[app.SORRY], courier=[app.SORRY])
app.scenario(
    "goes_round",
    lambda: answer_of(LoopAgent(name="desk", sub_agents=[agent("lead", []), agent("clerk", [])], max_iterations=6)),
    lead=[app.say("Try again. SECRET")],
    clerk=[app.SORRY],
)
app.record_all("google_adk", run)
