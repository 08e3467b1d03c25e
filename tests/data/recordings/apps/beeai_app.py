"""BeeAI's agents and workflows under OpenInference, through its real model client."""

from provider import OVERLOADED, URL, call, script
from recorder import record, scenario

# isort: split
from beeai_framework.adapters.openai import OpenAIChatModel
from beeai_framework.agents.requirement import RequirementAgent
from beeai_framework.tools import tool
from beeai_framework.tools.handoff import HandoffTool
from beeai_framework.workflows import Workflow
from openinference.instrumentation.beeai import BeeAIInstrumentor
from pydantic import BaseModel

BeeAIInstrumentor().instrument()

ASK = "Get my boat ready. SECRET"
TIDES, BERTH = call("read_tides", port="Oban"), call("book_berth", port="Oban")
DELEGATE = call("navigator", task="When can we sail?")
NO_STEPS = "A workflow's steps have no spans."


def answer(text):
    return call("final_answer", response=text)


def agent(name, *tools):
    model = OpenAIChatModel("gpt-4o-mini", base_url=URL, api_key="none")
    return RequirementAgent(llm=model, name=name, description="Helps.", tools=list(tools))


def tools(error=None):
    @tool
    def read_tides(port: str) -> str:
        """Reads the tide table."""
        return "high at noon"

    @tool
    def book_berth(port: str) -> str:
        """Books a berth."""
        if error:
            raise error
        return "booked"

    return read_tides, book_berth


def crew():
    return agent("skipper", HandoffTool(agent("navigator", *tools())))


class Trip(BaseModel):
    ask: str
    plan: str = ""


async def voyage(error=None):
    async def chart(trip):
        trip.plan = (await agent("navigator", *tools()).run(trip.ask)).last_message.text

    async def provision(trip):
        if error:
            raise error

    flow = Workflow(Trip, name="voyage").add_step("chart", chart).add_step("provision", provision)
    return await flow.run(Trip(ask=ASK))


@scenario("ok", why="One agent calls two tools and answers.")
async def ok():
    script(TIDES, BERTH, answer("Sail at noon."))
    return await agent("navigator", *tools()).run(ASK)


@scenario("ok", why="skipper hands a task to navigator, which works.")
async def delegation_ok():
    script(DELEGATE, TIDES, answer("Noon."), answer("Sail at noon."))
    return await crew().run(ASK)


@scenario("ok", why="Both steps of a workflow work.")
async def workflow_ok():
    script(TIDES, answer("Noon."))
    return await voyage()


@scenario("failed", "(start)", "navigator", why="The first model call gets HTTP 500 for good.")
async def model_error():
    script(OVERLOADED)
    return await agent("navigator", *tools()).run(ASK)


@scenario("failed", "read_tides", "navigator", why="The model call after the first tool gets HTTP 500 for good.")
async def model_error_after_tool():
    script(TIDES, OVERLOADED)
    return await agent("navigator", *tools()).run(ASK)


@scenario("recovered", "read_tides", "book_berth", why="book_berth raises; the model is told and answers.")
async def tool_raises():
    script(TIDES, BERTH, answer("Anchor instead."))
    return await agent("navigator", *tools(ConnectionError("no SECRET harbour"))).run(ASK)


@scenario("failed", "skipper", "navigator", why="The provider goes down for good as navigator takes its task.")
async def delegate_fails():
    script(DELEGATE, OVERLOADED)
    return await crew().run(ASK)


@scenario("failed", "navigator", "skipper", why="After navigator reports, skipper gets HTTP 500 for good.")
async def lead_fails_after_delegate():
    script(DELEGATE, TIDES, answer("Noon."), OVERLOADED)
    return await crew().run(ASK)


@scenario("failed", "chart", "provision", why="The workflow's second step raises.", missing=NO_STEPS)
async def workflow_step_raises():
    script(TIDES, answer("Noon."))
    return await voyage(KeyError("no SECRET stores"))


@scenario("failed", "chart", "navigator", why="The agent in the first step gets HTTP 500 for good.", missing=NO_STEPS)
async def workflow_agent_fails():
    script(OVERLOADED)
    return await voyage()


record("beeai-openinference")
