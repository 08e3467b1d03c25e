"""AG2's agents with its own telemetry middleware, through the real OpenAI client."""

from provider import OVERLOADED, URL, call, script
from recorder import record, scenario

# isort: split
from ag2 import Agent, tool
from ag2.config import OpenAIConfig
from ag2.middleware.builtin import RetryMiddleware, TelemetryMiddleware
from opentelemetry import trace

ASK = "Plan my garden. SECRET"
SOIL, SEEDS = call("test_soil", bed="north"), call("order_seeds", bed="north")
DELEGATE = call("task_botanist", objective="What grows here?")


def agent(name, *tools, middleware=()):
    config = OpenAIConfig(model="gpt-4o-mini", base_url=URL, api_key="none", max_retries=0)
    traced = [*middleware, TelemetryMiddleware(agent_name=name)]
    return Agent(name, prompt="Help.", config=config, tools=list(tools), middleware=traced)


def tools(error=None, times=99):
    calls = []

    @tool
    def test_soil(bed: str) -> dict:
        """Tests a bed."""
        return {"bed": bed, "acidity": "mild"}

    @tool
    def order_seeds(bed: str) -> str:
        """Orders seeds."""
        calls.append(bed)
        if error and len(calls) <= times:
            raise error
        return "ordered"

    return test_soil, order_seeds


def team(error=None):
    return agent("planner", agent("botanist", *tools(error)).as_tool(description="Knows plants."))


async def in_a_row(glue=str):
    with trace.get_tracer("web").start_as_current_span("POST /plan", kind=trace.SpanKind.SERVER):
        found = await agent("botanist", *tools()).ask(ASK)
        return (await agent("writer").ask(glue(found.body))).body


@scenario("ok", why="One agent calls two tools and answers.")
async def ok():
    script(SOIL, SEEDS, "Sow beans.")
    return await agent("botanist", *tools()).ask(ASK)


@scenario("ok", why="planner delegates to botanist, which works.")
async def delegation_ok():
    script(DELEGATE, SOIL, "Beans.", "Sow beans.")
    return await team().ask(ASK)


@scenario("ok", why="Two agents run in a row inside one request.")
async def two_agents_ok():
    script(SOIL, "Beans.", "Sow beans.")
    return await in_a_row()


@scenario("failed", "(start)", "botanist", why="The first model call gets HTTP 500.")
async def model_error():
    script(OVERLOADED)
    return await agent("botanist", *tools()).ask(ASK)


@scenario("failed", "test_soil", "botanist", why="The model call after the first tool gets HTTP 500.")
async def model_error_after_tool():
    script(SOIL, OVERLOADED)
    return await agent("botanist", *tools()).ask(ASK)


@scenario("recovered", "(start)", "botanist", why="The first model call gets HTTP 500, and the middleware retries it.")
async def model_retry_recovers():
    script(OVERLOADED, SOIL, "Sow beans.")
    return await agent("botanist", *tools(), middleware=[RetryMiddleware()]).ask(ASK)


@scenario("recovered", "test_soil", "order_seeds", why="order_seeds raises; the model is told and answers.")
async def tool_raises():
    script(SOIL, SEEDS, "Buy them in a shop.")
    return await agent("botanist", *tools(ConnectionError("no SECRET supplier"))).ask(ASK)


@scenario("recovered", "test_soil", "order_seeds", why="order_seeds times out once, and the model calls it again.")
async def tool_retry_recovers():
    script(SOIL, SEEDS, SEEDS, "Sow beans.")
    return await agent("botanist", *tools(TimeoutError("too slow"), times=1)).ask(ASK)


@scenario("recovered", "planner", "botanist", why="The delegate gets HTTP 500; planner is told and answers.")
async def delegate_fails_absorbed():
    script(DELEGATE, OVERLOADED, "Ask me later.")
    return await team().ask(ASK)


@scenario("failed", "botanist", "planner", why="After its delegate reports, planner gets HTTP 500.")
async def lead_fails_after_delegate():
    script(DELEGATE, SOIL, "Beans.", OVERLOADED)
    return await team().ask(ASK)


@scenario("failed", "botanist", "writer", why="The second of two agents in one request gets HTTP 500.")
async def second_agent_fails():
    script(SOIL, "Beans.", OVERLOADED)
    return await in_a_row()


@scenario("failed", "botanist", "(workflow)", why="The app's code between two agents raises.")
async def glue_code_raises():
    script(SOIL, "Beans.")
    return await in_a_row(int)


record("ag2-native")
