"""Agno's agents, teams and workflows, traced by openinference-instrumentation-agno."""

import json
from dataclasses import dataclass, field
from itertools import count

from agno.agent import Agent
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.team import Team
from agno.tools import tool
from agno.workflow import Step, StepOutput, Workflow
from openinference.instrumentation.agno import AgnoInstrumentor, find_model_subclasses
from recorder import provider, record, scenario
from shop import BAD_EVENT, FACT, GOOD_EVENT, LOOKUP, REFUND, create_event, issue_refund, lookup_order

IDS = count()
TO_BILLING = ("delegate_task_to_member", {"member_id": "billing", "task": "Refund A1 SECRET"})
OVERLOADED = RuntimeError("model overloaded SECRET")


@dataclass
class Scripted(Model):
    """Each turn is text, a tool call, a list of calls or an exception."""

    id: str = "scripted"
    name: str = "Scripted"
    provider: str = "scripted"
    turns: list = field(default_factory=list)

    def _next(self):
        turn = self.turns.pop(0)
        if isinstance(turn, Exception):
            raise turn
        if isinstance(turn, str):
            return ModelResponse(role="assistant", content=turn)
        calls = [
            {"id": f"call_{next(IDS)}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given in (turn if isinstance(turn, list) else [turn])
        ]
        return ModelResponse(role="assistant", tool_calls=calls)

    def invoke(self, messages, **kwargs):
        return self._next()

    async def ainvoke(self, messages, **kwargs):
        return self._next()

    def invoke_stream(self, messages, **kwargs):
        yield self._next()

    async def ainvoke_stream(self, messages, **kwargs):
        yield self._next()

    def _parse_provider_response(self, response, **kwargs):
        return response

    def _parse_provider_response_delta(self, response):
        return response


def agent(name, *turns, tools=(lookup_order, issue_refund, create_event), **options):
    model = Scripted(turns=list(turns))
    return Agent(name=name, model=model, tools=list(tools), instructions="Be brief. SECRET", telemetry=False, **options)


def ask(runner):
    result = runner.run("Help me SECRET")
    return result.status, result.content


@scenario("ok", why="The agent looked up the order and answered.")
def ok():
    return ask(agent("support", LOOKUP, "It cost 42. SECRET"))


@scenario("ok", why="The same, streamed and asynchronous.")
async def streamed_ok():
    return [event.event async for event in agent("Order Support", LOOKUP, "42 SECRET").arun("Help SECRET", stream=True)]


@scenario("recovered", "lookup_order", "issue_refund", why="The refund raised; the model was told, and apologised.")
def tool_raises():
    return ask(agent("support", LOOKUP, REFUND, "Sorry. SECRET"))


@scenario("recovered", "scheduler", "create_event", why="The tool raised once, and the second call worked.")
def retry_recovers():
    return ask(agent("scheduler", BAD_EVENT, GOOD_EVENT, "Booked."))


@scenario("recovered", "support", "issue_refund", why="Of two tools asked for at once, the second raised.")
def parallel_tools():
    return ask(agent("support", [LOOKUP, REFUND], "Sorry."))


@scenario("failed", "(start)", "support", why="The first model call raised, and the run came back as an error.")
def model_error():
    return ask(agent("support", OVERLOADED))


@scenario("failed", "(start)", "support", why="The same, streamed.")
def streamed_model_error():
    return [event.event for event in agent("support", OVERLOADED).run("Help SECRET", stream=True)]


@scenario("failed", "lookup_order", "support", why="The model call after the lookup raised.")
def model_error_after_tool():
    return ask(agent("support", LOOKUP, OVERLOADED))


@scenario("recovered", "(start)", "support", why="The model call raised once, and the agent's own retry worked.")
def model_retry_recovers():
    return ask(agent("support", OVERLOADED, "Hello.", retries=1, delay_between_retries=0))


@scenario("paused", why="The tool needs a person's confirmation.")
def confirmation_required():
    return ask(agent("support", REFUND, tools=[tool(requires_confirmation=True)(issue_refund)]))


def help_desk(*billing, **options):
    leader = Scripted(turns=[TO_BILLING, "Handled. SECRET"])
    return Team(name="triage", model=leader, members=[agent("billing", *billing)], telemetry=False, **options)


@scenario("ok", why="The team's leader delegated to billing, which answered.")
def native_handoff():
    return ask(help_desk(LOOKUP, "Refunded. SECRET"))


@scenario("recovered", "triage", "billing", why="Billing's model call raised; the leader was told, and answered.")
def native_handoff_absorbed():
    return ask(help_desk(OVERLOADED))


@scenario("failed", "triage", "billing", why="Billing was to answer directly, and its model call raised.")
def native_handoff_then_fails():
    return ask(help_desk(OVERLOADED, respond_directly=True))


def newsroom(**writer):
    research = Step(name="research", executor=lambda step_input: StepOutput(content=FACT))
    steps = [research, Step(name="write", max_retries=0, **writer)]
    return Workflow(name="newsroom", steps=steps, telemetry=False)


@scenario("ok", why="Both steps of a workflow worked; the second is an agent.")
def workflow_ok():
    return ask(newsroom(agent=agent("writer", "It is tall. SECRET")))


@scenario("failed", "research", "write", why="The workflow's second step raised, and was skipped with no result.")
def workflow_step_raises():
    def write(step_input):
        raise ValueError("nothing to write SECRET")

    return ask(newsroom(executor=write))


@scenario(
    "failed",
    "write",
    "writer",
    why="The model call of the agent in the workflow's second step raised, and was skipped with no result.",
)
def workflow_agent_fails():
    return ask(newsroom(agent=agent("writer", OVERLOADED)))


@scenario("failed", "(start)", "support", why="Nothing raised, but the answer holds an object's default repr.")
def silent_stringification():
    return ask(agent("support", f"Did you know that {object()}?"))


if __name__ == "__main__":
    # The instrumentor wraps only the models that it finds in agno.models.
    found = find_model_subclasses()
    import openinference.instrumentation.agno as instrumentation

    instrumentation.find_model_subclasses = lambda: [Scripted, *found]
    AgnoInstrumentor().instrument(tracer_provider=provider)
    record("agno-openinference")
