import os

import quiet_failures as app
from google.adk.agents import LlmAgent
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


app.record_all("google_adk", run)
