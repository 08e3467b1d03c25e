"""One exchange, written down in each convention, reads the same."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_handoff._conversation import Conversation, History, history, read_message, read_reply, read_tools
from otel_handoff._span import Event, Span

LIMIT = 262_144
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id": 1}'}}
NEXT = {"id": "c2", "type": "function", "function": {"name": "find", "arguments": '{"id": 2}'}}
OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "none"},
]
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]


def conversation(attributes, events=()):
    recorded = {key: v if isinstance(v, str | tuple) else json.dumps(v) for key, v in attributes.items()}
    return Conversation(Span("t", "s", "", "chat", 1, 2, recorded, {}, events=events), LIMIT)


def flat(prefix, messages, message="{}.message", call="tool_calls.{}.tool_call", function=".function"):
    found = {}
    for index, each in enumerate(messages):
        here = f"{prefix}.{message.format(index)}"
        found |= {f"{here}.{key}": each[key] for key in ("role", "content", "tool_call_id") if each.get(key)}
        for number, asked in enumerate(each.get("tool_calls", ())):
            found[f"{here}.{call.format(number)}.id"] = asked["id"]
            found |= {f"{here}.{call.format(number)}{function}.{k}": v for k, v in asked["function"].items()}
    return found


def langchain(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


REPLY = {"role": "assistant", "content": "Again.", "tool_calls": [NEXT]}
CONVENTIONS = {
    "openinference": {
        **flat("llm.input_messages", OPENAI),
        **flat("llm.output_messages", [REPLY]),
        "llm.tools.0.tool.json_schema": TOOLS[0],
        "llm.finish_reason": "length",
    },
    "openllmetry": {
        **flat("gen_ai.prompt", OPENAI, "{}", "tool_calls.{}", ""),
        **flat("gen_ai.completion", [REPLY], "{}", "tool_calls.{}", ""),
        "gen_ai.completion.0.finish_reason": "length",
        "llm.request.functions.0.name": "find",
        "llm.request.functions.0.parameters": SCHEMA,
    },
    "chat completions": {
        "input.value": {"messages": OPENAI, "tools": TOOLS, "padding": "x" * 2000},
        "output.value": {"choices": [{"index": 0, "message": REPLY, "finish_reason": "length"}]},
    },
    "responses": {
        "input.value": {
            "instructions": "Be brief.",
            "tools": [{"type": "function", "name": "find", "parameters": SCHEMA}],
            "input": [
                OPENAI[1],
                {"type": "function_call", "id": "fc", "call_id": "c1", **CALL["function"]},
                {"type": "function_call_output", "call_id": "c1", "output": "none"},
            ],
        },
        "output.value": {
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": [
                {"type": "reasoning", "summary": []},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Again."}]},
                {"type": "function_call", "id": "fc", "call_id": "c2", **NEXT["function"]},
            ],
        },
    },
    "anthropic": {
        "input.value": {
            "system": [{"type": "text", "text": "Be brief."}],
            "tools": [{"name": "find", "input_schema": SCHEMA}],
            "messages": [
                OPENAI[1],
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"id": 1}}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "none"}]},
            ],
        },
        "output.value": {
            "role": "assistant",
            "stop_reason": "max_tokens",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "text", "text": "Again."},
                {"type": "tool_use", "id": "c2", "name": "find", "input": {"id": 2}},
            ],
        },
    },
    "gemini": {
        "gcp.vertex.agent.llm_request": {
            "config": {
                "system_instruction": "Be brief.",
                "tools": [{"function_declarations": [{"name": "find", "parameters_json_schema": SCHEMA}]}],
            },
            "contents": [
                {"role": "user", "parts": [{"text": "Hello"}]},
                {"role": "model", "parts": [{"function_call": {"id": "c1", "name": "find", "args": {"id": 1}}}]},
                {"role": "user", "parts": [{"function_response": {"id": "c1", "response": "none"}}]},
            ],
        },
        "gcp.vertex.agent.llm_response": {
            "finish_reason": "MAX_TOKENS",
            "content": {
                "role": "model",
                "parts": [{"text": "Again."}, {"function_call": {"id": "c2", "name": "find", "args": {"id": 2}}}],
            },
        },
    },
    "genai": {
        "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
        "gen_ai.tool.definitions": [{"type": "function", "name": "find", "parameters": SCHEMA}],
        "gen_ai.response.finish_reasons": ("length",),
        "gen_ai.input.messages": [
            {"role": "user", "parts": [{"type": "text", "content": "Hello"}]},
            {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", **CALL["function"]}]},
            {"role": "user", "parts": [{"type": "tool_call_response", "id": "c1", "response": [{"text": "none"}]}]},
        ],
        "gen_ai.output.messages": [
            {
                "role": "assistant",
                "parts": [{"type": "text", "content": "Again."}, {"type": "tool_call", "id": "c2", **NEXT["function"]}],
            }
        ],
    },
    "langchain": {
        "llm.invocation_parameters": {"tools": TOOLS},
        "input.value": {
            "messages": [
                [
                    langchain("SystemMessage", content="Be brief."),
                    langchain("HumanMessage", content="Hello", id="x" * 2000),
                    langchain("AIMessage", content="", tool_calls=[{"id": "c1", "name": "find", "args": {"id": 1}}]),
                    langchain("ToolMessage", content="none", tool_call_id="c1"),
                ]
            ]
        },
        "output.value": {
            "generations": [
                [
                    {
                        "generation_info": {"finish_reason": "length"},
                        "message": langchain("AIMessage", content="Again.", additional_kwargs={"tool_calls": [NEXT]}),
                    }
                ]
            ]
        },
    },
    "vercel": {
        "ai.prompt.messages": [
            *OPENAI[:2],
            {
                "role": "assistant",
                "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "find", "input": {"id": 1}}],
            },
            {
                "role": "tool",
                "content": [{"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "none"}}],
            },
        ],
        "ai.prompt.tools": (json.dumps({"name": "find", "inputSchema": SCHEMA}),),
        "ai.response.text": "Again.",
        "ai.response.toolCalls": [{"toolCallId": "c2", "toolName": "find", "input": '{"id": 2}'}],
        "ai.response.finishReason": "length",
    },
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_every_convention_reads_the_same(name):
    call = conversation(CONVENTIONS[name])
    asked, answered = call.latest
    assert call.instructions == "Be brief."
    assert [message.text for message in call.history if message.role == "user"] == ["Hello"]
    assert [(each.id, each.name, each.parsed()) for each in asked.calls] == [("c1", "find", {"id": 1})]
    assert (answered.role, [(each.call_id, each.value) for each in answered.results]) == ("tool", [("c1", "none")])
    assert (call.reply.text, call.finish) == ("Again.", "length")
    assert [(each.id, each.name, each.parsed()) for each in call.calls] == [("c2", "find", {"id": 2})]
    assert call.tools["find"].schema == SCHEMA
    assert (call.history.capture, call.reply_capture, call.kept_by_provider) == ("whole", "whole", False)


def test_messages_in_events():
    failed = [{"toolResult": {"toolUseId": "c1", "status": "error", "content": [{"text": "down"}]}}]
    events = [
        Event("gen_ai.user.message", 1, {"content": '[{"text": "Hello"}]'}),
        Event("gen_ai.tool.message", 1, {"content": json.dumps(failed)}),
        Event("gen_ai.choice", 1, {"finish_reason": "max_tokens", "message": '[{"text": "Sorry"}]'}),
    ]
    call = conversation({}, events)
    assert [(each.value, each.is_error) for each in call.latest[-1].results] == [("down", True)]
    assert (call.latest[0].text, call.reply.text, call.finish) == ("Hello", "Sorry", "length")


@pytest.mark.parametrize(
    ("value", "capture"),
    [(None, "absent"), ("__REDACTED__", "redacted"), ('[{"role": "user", "parts": [{"ty', "cut")],
)
def test_content_that_is_not_there_is_not_silence(value, capture):
    call = conversation({} if value is None else {"gen_ai.input.messages": value, "gen_ai.output.messages": value})
    assert (call.history.capture, call.reply_capture, call.reply, call.latest) == (capture, capture, None, [])


def test_a_history_that_lost_its_oldest_attributes_is_cut():
    attributes = flat("llm.input_messages", [{"role": "user", "content": f"m{n}"} for n in range(100)])
    call = conversation(dict(list(attributes.items())[-128:]))
    assert (call.history.capture, call.history[-1].text) == ("cut", "m99")


@pytest.mark.parametrize(
    "attributes",
    [
        {"input.value": {"input": "Hello", "previous_response_id": "resp_1"}},
        {"input.value": "Hello", "llm.invocation_parameters": {"conversation": {"id": "conv_1"}}},
        {"input.value": [{"type": "function_call_output", "call_id": "c1", "output": "none"}]},
    ],
)
def test_a_history_that_the_provider_keeps(attributes):
    assert conversation(attributes).kept_by_provider


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_long_chat_costs_no_more_messages_than_a_short_one(monkeypatch, is_flat):
    read = []
    monkeypatch.setattr(history, "read_message", lambda raw: read.append(raw) or read_message(raw))
    counts = []
    for turns in (20, 2000):
        messages = OPENAI[:2] + OPENAI[2:] * turns
        call = conversation(flat("llm.input_messages", messages) if is_flat else {"gen_ai.input.messages": messages})
        read.clear()
        assert (len(call.latest), call.instructions, len(call.history)) == (2, "Be brief.", len(messages))
        counts.append(len(read))
    assert counts == [5, 5]


WORDS = "role content parts type text tool_calls function name arguments lc id kwargs data messages choices message"
WORDS += " assistant tool tool_call tool_result output value tools parameters additional_kwargs invalid_tool_calls"
words = st.sampled_from(WORDS.split())
values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(values)
def test_any_json_is_read_without_an_error(value):
    reply = read_reply(value)
    assert reply is None or isinstance(reply.text, str)
    assert all(isinstance(tool.name, str) for tool in read_tools(value))
    padded = json.dumps(value) + " " * 1000
    assert all(isinstance(message.text, str) for raw in (value, padded) for message in History.of(raw, LIMIT))
