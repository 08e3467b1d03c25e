"""What is skipped or remembered for speed loses nothing."""

import json

import pytest

from otel_handoff._config import Config
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Span

LANGCHAIN = "openinference.instrumentation.langchain"


def reduce(name, attributes, scope=""):
    return Pipeline(Config()).reduce(Span("t", "s", "p", name, 1, 2, attributes, {}, scope))


@pytest.mark.parametrize("written", [json.dumps, dict], ids=["as text", "parsed by a backend"])
def test_a_command_counts_on_a_turn_whose_payloads_do_not(written):
    node = {"openinference.span.kind": "CHAIN", "metadata": '{"langgraph_node": "tools"}'}
    resuming = node | {"input.value": written({"goto": [], "update": None, "resume": True})}
    leaving = node | {"output.value": written({"goto": "billing", "update": {}})}
    assert reduce("tools", resuming, LANGCHAIN).resumed
    record = reduce("tools", leaving, LANGCHAIN)
    assert (record.role, record.hands_to, record.has_output) == ("turn", ("billing",), False)


def test_tools_of_one_name_are_each_held_to_their_own_schema():
    def breaks(required):
        call = {
            "gen_ai.operation.name": "chat",
            "llm.request.functions.0.name": "find",
            "llm.request.functions.0.parameters": json.dumps({"properties": {}, "required": [required]}),
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.tool_calls.0.name": "find",
            "gen_ai.completion.0.tool_calls.0.arguments": '{"id": 1}',
        }
        return any(sign.kind == "schema" for sign in reduce("chat", call).signs)

    assert [breaks(required) for required in ("id", "email", "id", "email")] == [False, True, False, True]


@pytest.mark.parametrize(
    "held",
    [
        {"gen_ai.system_instructions": "Be brief."},
        {"gen_ai.prompt.1.content": "Hello"},
        {f"gen_ai.prompt.{index}.content": "Hello" for index in range(50, 177)},
    ],
    ids=["only instructions", "no first message", "the start dropped by the SDK"],
)
def test_an_agent_with_only_a_part_of_a_prompt_has_an_input(held):
    assert reduce("invoke_agent writer", {"gen_ai.operation.name": "invoke_agent", **held}).has_input
