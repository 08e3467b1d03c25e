"""LlamaIndex's agents and workflows, traced by openinference-instrumentation-llama-index."""

from itertools import count

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM
from llama_index.core.workflow import (
    Context,
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from recorder import provider, record, scenario
from shop import BAD_EVENT, FACT, GOOD_EVENT, LOOKUP, REFUND, create_event, issue_refund, lookup_order
from workflows.retry_policy import retry_policy, stop_after_attempt, wait_fixed

LlamaIndexInstrumentor().instrument(tracer_provider=provider)
IDS = count()
TO_BILLING = ("handoff", {"to_agent": "billing", "reason": "a refund SECRET"})


def agent(name, *turns, kind=FunctionAgent, **options):
    """Each turn is text, a tool call, a list of calls or an exception."""
    script = iter(turns)

    def reply(messages, **_):
        turn = next(script)
        if isinstance(turn, Exception):
            raise turn
        if isinstance(turn, str):
            return ChatMessage(role="assistant", content=turn)
        calls = turn if isinstance(turn, list) else [turn]
        blocks = [ToolCallBlock(tool_call_id=f"call_{next(IDS)}", tool_name=n, tool_kwargs=a) for n, a in calls]
        return ChatMessage(role="assistant", blocks=blocks)

    return kind(
        name=name,
        description=f"The {name} desk.",
        system_prompt="Be brief. SECRET",
        llm=MockFunctionCallingLLM(response_generator=reply, is_chat_model=True),
        tools=[lookup_order, issue_refund, create_event],
        **options,
    )


async def ask(workflow, **options):
    return str(await workflow.run(user_msg="Help me SECRET", **options))


@scenario("ok", why="The agent looked up the order and answered.")
async def ok():
    return await ask(agent("support", LOOKUP, "It cost 42. SECRET"))


@scenario("ok", why="The same, with the agent that asks for tools in text, and no streaming.")
async def react_ok():
    action = 'Thought: look.\nAction: lookup_order\nAction Input: {"order_id": "A1 SECRET"}'
    return await ask(agent("support", action, "Thought: done.\nAnswer: 42 SECRET", kind=ReActAgent, streaming=False))


@scenario("recovered", "lookup_order", "issue_refund", why="The refund raised; the model was told, and apologised.")
async def tool_raises():
    return await ask(agent("support", LOOKUP, REFUND, "Sorry. SECRET"))


@scenario("failed", "lookup_order", "issue_refund", why="The refund raised again and again until the iteration limit.")
async def retry_exhausted():
    return await ask(agent("support", LOOKUP, *[REFUND] * 4), max_iterations=4)


@scenario("recovered", "scheduler", "create_event", why="The tool raised once, and the second call worked.")
async def retry_recovers():
    return await ask(agent("scheduler", BAD_EVENT, GOOD_EVENT, "Booked."))


@scenario("recovered", "support", "issue_refund", why="Of two tools asked for at once, the second raised.")
async def parallel_tools():
    return await ask(agent("support", [LOOKUP, REFUND], "Sorry."))


@scenario("failed", "(start)", "support", why="The first model call raised.")
async def model_error():
    return await ask(agent("support", RuntimeError("model overloaded SECRET")))


@scenario("failed", "lookup_order", "support", why="The model call after the lookup raised.")
async def model_error_after_tool():
    return await ask(agent("support", LOOKUP, RuntimeError("model overloaded SECRET")))


def help_desk(*billing):
    return AgentWorkflow([agent("triage", LOOKUP, TO_BILLING), agent("billing", *billing)], root_agent="triage")


@scenario("ok", why="Triage handed off to billing, which answered.")
async def native_handoff():
    return await ask(help_desk("Refunded. SECRET"))


@scenario("failed", "triage", "billing", why="Triage handed off to billing, whose first model call raised.")
async def native_handoff_then_fails():
    return await ask(help_desk(RuntimeError("model overloaded SECRET")))


@scenario("recovered", "billing", "issue_refund", why="After the handoff billing's tool raised, and it apologised.")
async def native_handoff_then_tool_raises():
    return await ask(help_desk(REFUND, "Sorry."))


async def until_asked():
    async def delete_event(ctx: Context, event: str) -> str:
        """Delete an event."""
        await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(prefix="Sure? SECRET"))
        return "deleted"

    llm = agent("organiser", ("delete_event", {"event": "standup SECRET"}), "Deleted.").llm
    handler = FunctionAgent(name="organiser", llm=llm, tools=[delete_event]).run(user_msg="Drop it")
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            break
    return handler


@scenario("paused", why="The tool waits for a person, and the app stops the run until they answer.")
async def waits_for_person():
    handler = await until_asked()
    await handler.cancel_run()
    return await handler


@scenario("ok", why="The tool waited for a person, who answered at once.")
async def person_answers():
    handler = await until_asked()
    handler.ctx.send_event(HumanResponseEvent(response="yes"))
    return str(await handler)


class Notes(Event):
    notes: object


def newsroom(write, attempts=1):
    class Newsroom(Workflow):
        @step
        async def research(self, event: StartEvent) -> Notes:
            return Notes(notes=FACT)

        @step(retry_policy=retry_policy(wait=wait_fixed(0.01), stop=stop_after_attempt(attempts)))
        async def writer(self, event: Notes) -> StopEvent:
            return StopEvent(result=await write(event.notes))

    return Newsroom().run(topic="Everest SECRET")


@scenario("ok", why="Both steps of a workflow worked; the second ran an agent.")
async def workflow_ok():
    return await newsroom(lambda notes: ask(agent("editor", LOOKUP, "It is tall. SECRET")))


@scenario("failed", "research", "writer", why="The workflow's second step raised.")
async def workflow_step_raises():
    async def write(notes):
        raise ValueError("nothing to write SECRET")

    return await newsroom(write)


@scenario("recovered", "research", "writer", why="The second step raised once, and worked on its retry.")
async def workflow_retry_recovers():
    calls = count()

    async def write(notes):
        if not next(calls):
            raise ConnectionError("printer down SECRET")
        return "Done."

    return await newsroom(write, attempts=3)


@scenario("failed", "triage", "billing", why="Nothing raised, but billing's answer holds an object's default repr.")
async def silent_stringification():
    return await ask(help_desk(f"Your refund is {object()}."))


@scenario(
    "failed",
    "research",
    "writer",
    why="Nothing raised, but the writer printed an object's default repr.",
    missing="a workflow step's payloads, which are reprs with their texts cut short",
)
async def workflow_silent_stringification():
    async def write(notes):
        return f"Did you know that {object()}?"

    return await newsroom(write)


if __name__ == "__main__":
    record("llama_index-openinference")
