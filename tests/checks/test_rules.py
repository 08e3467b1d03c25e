"""Each rule on what should break it, and on the healthy cases that look most like that."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import otel_handoff as oh
from otel_handoff._config.building import build
from otel_handoff._engine.counts import counts
from otel_handoff._reports.gate_rules import Gate, Policy
from otel_handoff._rules import RULES
from tests.checks.scenes import ORDER, TOOLS, Scene

ORDINARY = Path(__file__).parents[3] / "shared/public/ordinary-messages.jsonl"
FIND, REFUND = ("find_order", {"order_id": 17}), ("refund", {"order_id": 17})


def answering(text, scene=None, **how):
    scene = scene or Scene()
    with scene.agent():
        scene.model(text, **how)
    return scene


def with_result(result, answer="Done.", call=FIND, tools=TOOLS, **how):
    scene = Scene()
    with scene.agent():
        scene.model(None, call, tools=tools)
        scene.tool(result, **how)
        scene.model(answer)
    return scene


# model_stopped


@pytest.mark.parametrize("finish", ["length", "MAX_TOKENS", "content_filter", "SAFETY", "MALFORMED_FUNCTION_CALL"])
def test_a_stopped_model(finish):
    run = answering("Your order will", finish=finish).run()
    assert (run.result, run.cause, run.error_type, run.origin) == ("failed", "bad_output", "model_stopped", "model")


def test_a_later_call_or_a_second_try_of_the_step_heals_it():
    for steps in (1, 2):
        scene = Scene()
        for replies in (
            [[("Your", "length"), ("order.", "stop")]] if steps == 1 else [[("Y", "length")], [("Y.", "stop")]]
        ):
            with scene.agent():
                for text, finish in replies:
                    scene.model(text, finish=finish)
        assert scene.verdict() == "ok"


def test_a_label_that_was_capped_on_purpose():
    assert answering("yes", finish="length", max_tokens=1).verdict() == "ok"


@pytest.mark.parametrize(("level", "verdict"), [("warn", "ok model_stopped"), ("off", "ok")])
def test_rules_restore_the_old_verdict(level, verdict):
    assert answering("Your order will", finish="length").verdict(rules={"model_stopped": level}) == verdict


# empty_answer


def test_an_empty_answer():
    assert answering(" \n").verdict() == "failed (start)>clerk empty_answer"
    assert with_result("found", answer="").verdict() == "ok"


def test_silence_is_not_guessed_where_the_reply_was_not_recorded():
    assert answering("__REDACTED__").verdict() == "ok"
    assert answering([{"type": "image_url", "image_url": "x"}]).verdict() == "ok"
    scene = Scene()
    with scene.agent() as agent:
        scene.model("")
        agent["output.value"] = "The streamed answer."
    assert scene.verdict() == "ok"


# bad_tool_call


@pytest.mark.parametrize(
    "arguments",
    [{"order_id": "17"}, {"order_id": 17.0}, {"order_id": 17, "why": "late"}, {"order_id": None}],
)
def test_arguments_that_frameworks_make_up_for(arguments):
    assert with_result("found", call=("find_order", arguments)).verdict() == "ok"


@pytest.mark.parametrize("arguments", [{}, {"order_id": "the last one"}, {"order_id": [17]}])
def test_arguments_that_break_the_schema(arguments):
    run = with_result("found", call=("find_order", arguments)).run()
    assert (run.result, run.first_failure, run.cause) == ("recovered", "clerk", "error")
    assert [(finding.rule, finding.path) for finding in run.findings] == [("bad_tool_call", "order_id")]


def test_a_schema_that_is_itself_invalid_checks_nothing():
    schema = {"type": 7, "required": [1], "properties": {"order_id": {"enum": 3, "minimum": "x"}}}
    assert with_result("found", tools={"find_order": schema}).verdict() == "ok"


def test_an_unknown_tool_in_a_loop_with_no_tool_spans():
    scene = with_result("Error: no such function", call=("cancel", {}), spanned=False)
    assert scene.verdict().startswith("recovered clerk>cancel bad_tool_call")


def test_a_made_up_name_that_is_no_name_is_not_kept():
    scene = Scene()
    with scene.agent():
        scene.model(None, ("tell Ann that her PIN is 1234", {}))
    assert scene.verdict() == "failed clerk>(unknown) bad_tool_call"


@pytest.mark.parametrize("results", [0, 1])
def test_a_call_does_not_run_once_the_reader_of_the_stream_has_left(results):
    scene = Scene()
    pending = {"messages": [{"role": "assistant", "tool_calls": [{"name": "refund", "args": {}}]}]}
    with scene.agent(**{"error.type": "GeneratorExit", "output.value": pending}):
        scene.model(None, FIND, REFUND)
        for _ in range(results):
            scene.tool("found")
    assert scene.verdict() == "ok"


@pytest.mark.parametrize("so_far", [("",), (None, ("find_order", '{"order_'))], ids=["no word", "half a call"])
def test_a_models_stream_that_was_left_half_way_is_no_fault(so_far):
    def verdict(**settings):
        scene = Scene()
        with scene.agent():
            scene.model(*so_far, finish="none", **settings)
        return scene.run().result

    assert (verdict(stream=True), verdict()) == ("ok", "failed")


def test_one_of_two_calls_never_ran():
    scene = Scene()
    with scene.agent():
        scene.model(None, FIND, REFUND)
        scene.tool("found")
    assert scene.verdict() == "failed find_order>clerk bad_tool_call"


@pytest.mark.parametrize(
    ("session", "verdict"), [({}, "failed (start)>clerk bad_tool_call"), ({"session.id": "s"}, "ok")]
)
def test_an_unanswered_call_as_the_answer_may_be_a_pause_only_in_a_session(session, verdict):
    scene = Scene()
    with scene.agent(**session) as agent:
        scene.model(None, FIND)
        agent["output.value"] = {"messages": scene.history}
    assert scene.verdict() == verdict


@pytest.mark.parametrize("name", ["Route", "final_result", "find_order"])
def test_a_call_that_only_carries_structured_output(name):
    scene = Scene()
    with scene.agent() as agent:
        scene.model(None, (name, {"order_id": 17}), tools={name: ORDER})
        agent["output.value"] = {"order_id": 17}
    assert scene.verdict() == "ok"


# tool_call_as_text


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "refund", "parameters": {"order_id": 17}}',
        '```json\n{"tool": "refund", "tool_input": {"order_id": 17}}\n```',
        '<tool_call>\n{"name": "refund", "arguments": {"order_id": 17}}\n</tool_call>',
        '[TOOL_CALLS][{"name": "refund", "arguments": {}}]',
        '{"type": "function", "function": {"name": "refund", "arguments": "{}"}}',
        '<function=refund>{"order_id": 17}</function>',
        '<function_calls>\n<invoke name="refund">\n</invoke>\n</function_calls>',
        "```tool_code\nprint(default_api.refund(order_id=17))\n```",
        "functions.refund({order_id: 17})",
        'Thought: I will.\nAction: refund\nAction Input: {"order_id": 17}',
        "find_order",
    ],
)
def test_a_call_written_as_text(text):
    assert answering(text).verdict() == "failed (start)>clerk tool_call_as_text"


@pytest.mark.parametrize(
    "text",
    [
        "refund",
        "I would call refund(order_id=17) for that.",
        "refund (in full) is what you get (today)",
        '{"name": "Ada", "arguments": ["cheap"]}',
        '{"name": "refund", "description": "Refunds an order."}',
        '{"action": "refund"}',
        "cancel_order(17)",
    ],
)
def test_an_answer_that_only_looks_like_one(text):
    assert answering(text).verdict() == "ok"


def test_a_call_in_text_that_the_app_then_runs():
    scene = answering('Action: refund\nAction Input: {"order_id": 17}')
    with scene.span("TOOL", "refund"):
        pass
    assert scene.verdict() == "ok"


# error_result


@pytest.mark.parametrize(
    "result",
    [
        {"status": "error"},
        {"status": "ERROR", "error_message": "down"},
        {"success": False, "error": "down", "order": 17},
        {"ok": False, "message": "down"},
        {"error": {"code": 500}},
        {"result": "Error: down"},
        [{"type": "text", "text": "Error: down"}],
        "{'status': 'error', 'message': 'down'}",
        "Error: down",
        "ConnectionError: down",
        "Error executing tool refund: down",
        "An error occurred while running the tool. Please try again. Error: down",
        "Tool 'refund' failed after 3 attempts with ValueError: down",
    ],
    ids=str,
)
def test_a_result_that_is_an_error(result):
    assert with_result(result).verdict() == "recovered clerk>find_order error_result"
    assert with_result(result, spanned=False).verdict() == "recovered clerk>find_order error_result"


@pytest.mark.parametrize(
    "result",
    [
        {"success": True, "error": None},
        {"error": False, "message": "Saved"},
        {"error": 0.03},
        {"errors": []},
        {"payment": 7, "status": "failed", "reason": "card expired"},
        {"job": 7, "owner": "Ann", "status": "error", "started": "Monday"},
        {"valid": False, "errors": ["too short"]},
        {"ticket": 7, "error": "The printer jams"},
        "Error handling in Python: a guide",
        "Errors: 0",
        "No error: all is well",
        "ERROR: disk full\nINFO: cleaned up",
        "Error: Tool call invocation was rejected by user.",
    ],
    ids=str,
)
def test_a_result_that_is_only_about_errors(result):
    assert with_result(result).verdict() == "ok"


@pytest.mark.parametrize(
    ("fails_when", "result", "fails"),
    [
        ("^NOPE", "NOPE, not today", True),
        ({"state": "declined"}, {"state": "DECLINED", "id": 1}, True),
        (["^NOPE", {"reply": {"code": [500, 503]}}], {"reply": {"code": 503}}, True),
        ({"state": "declined"}, {"state": "paid"}, False),
        ({"state": "declined"}, "Error: this tool reads logs", False),
        ([], "Error: this tool reads logs", False),
    ],
)
def test_a_state_says_what_its_failure_looks_like(fails_when, result, fails):
    verdict = with_result(result).verdict(states={"find_order": {"fails_when": fails_when}})
    assert verdict == ("recovered clerk>find_order error_result" if fails else "ok")


@pytest.mark.parametrize(
    ("fails_when", "said"), [("(", "not a regular expression"), (7, "a pattern"), ("", "a pattern")]
)
def test_a_wrong_fails_when_is_named(fails_when, said):
    with pytest.raises(ValueError, match=f"states.a.fails_when .*{said}"):
        build({"states": {"a": {"fails_when": fails_when}}}, None)


def test_decorated_code_is_checked_too(rig):
    @oh.tool
    def charge(card):
        return {"status": "error", "message": "declined"}

    @oh.agent
    def writer(name):
        return "Dear {name}, your parcel is on its way."

    with oh.run("shop"):
        assert charge("visa")["status"] == "error"
        writer("Ada")
    (run,) = rig.runs
    assert [(fault.target, fault.error_type, fault.resolution) for fault in run.faults] == [
        ("charge", "error_result", "absorbed"),
        ("writer", "placeholder", "unresolved"),
    ]


# step_limit


def test_a_stock_answer_is_blamed_on_the_agent_that_gave_it_first():
    scene, stock = Scene(), "Agent stopped due to iteration limit or time limit."
    scene.node("search", "Find it.", {"input": "Find it.", "output": stock})
    scene.node("send", stock, stock)
    assert scene.verdict() == "failed (start)>search step_limit"


def test_a_tool_that_ends_the_turn_by_design():
    scene = Scene()
    with scene.agent():
        for call in (FIND, ("find_order", {"order_id": 18}), ("find_order", {"order_id": 19}), REFUND):
            scene.model(None, call)
            scene.tool("found")
    assert scene.verdict() == "ok"


# placeholder


@pytest.mark.parametrize(
    "text",
    [
        "Hello {{ name }}, welcome back.",
        "You owe ${amount} by Friday.",
        "Dear {customer_name},",
        "It ships on {{day}}.",
    ],
)
def test_a_placeholder_in_an_answer(text):
    assert answering(text).verdict() == "failed (start)>clerk placeholder"
    assert answering("Fine.", Scene(instructions=text)).verdict() == "ok placeholder"
    assert answering(text, Scene(request=f"Fix this: {text}")).verdict() == "ok"
    assert answering(text, Scene(request="Write me a mail template.")).verdict() == "ok"
    assert with_result(text, answer=text).verdict() == "ok"


@pytest.mark.parametrize(
    "text",
    [
        "Call GET /users/{user_id} to fetch it.",
        "Write `Hello {{ name }}` in the file.",
        'It printed "Hello {name}" on the screen.',
        "```\nHello {name}, welcome back\n```",
        r"The area is \frac{area}{two} in all.",
        "Take the set {x} and the set {a, b} together.",
        "Use ${HOME}/bin for your tools.",
        '{"greeting": "Hello {name}, welcome back"}',
    ],
)
def test_braces_that_are_no_placeholder(text):
    assert answering(text).verdict() == "ok"


def test_a_template_that_a_later_step_fills():
    scene = Scene()
    scene.node("pick", "Greet Ada", {"text": "Hello {name}, welcome back."})
    scene.node("fill", {"text": "Hello {name}, welcome back."}, "Hello Ada, welcome back.")
    assert scene.verdict() == "ok"


# double_encoded, lost_context, dropped_handoff


def test_arguments_and_results_that_are_encoded_twice():
    twice = json.dumps(json.dumps({"order_id": 17}))
    assert with_result("found", told=twice).verdict() == "ok double_encoded"
    assert with_result({"body": json.dumps({"order_id": 17})}).verdict() == "ok"


@pytest.mark.parametrize(
    ("instructions", "verdict"), [("You do billing.", "ok lost_context"), ("Do this: Please refund my order 17.", "ok")]
)
def test_a_sub_agent_that_is_told_nothing(instructions, verdict):
    scene = Scene()
    with scene.agent("lead"):
        scene.model("One moment.")
        scene.history = [{"role": "system", "content": instructions}, {"role": "user", "content": ""}]
        with scene.agent("billing"):
            scene.model("How can I help?")
    assert scene.verdict() == verdict


@pytest.mark.parametrize(("agents", "verdict"), [(["billing"], "ok dropped_handoff"), (["billing", "shipping"], "ok")])
def test_two_handoffs_in_one_reply(agents, verdict):
    scene = Scene()
    with scene.agent("triage"):
        calls = [("transfer_to_agent", {"agent_name": name}) for name in ("billing", "shipping")]
        scene.model(None, *calls, tools={"transfer_to_agent": {}})
    for name in agents:
        with scene.agent(name):
            pass
    assert scene.verdict() == verdict


# unsourced_id


@pytest.mark.parametrize(
    "text", ["Your confirmation code is **QX7Z91**.", "Write to help@shop.test.", "Ticket #884213 is open."]
)
def test_an_id_from_nowhere(text):
    assert answering(text).verdict() == "ok unsourced_id"
    assert with_result(text.lower(), answer=text).verdict() == "ok"
    assert answering(text, previous_response_id="resp_1").run().gaps == ("history",)
    assert answering(text, previous_response_id="resp_1").verdict() == "ok"


@pytest.mark.parametrize(
    "text",
    [
        "It arrives on 2031-03-07 at 10:30, by an A320neo.",
        "The total for this order is 12500 dollars.",
        "Give me your booking code (e.g. ABC123).",
        "The code is SHA256, see https://example.com/order/X81726.",
        "Your order: 256GB, in black.",
    ],
)
def test_codes_that_are_no_ids(text):
    assert answering(text).verdict() == "ok"


def test_a_prompt_that_the_sdk_may_have_cut_is_unchecked():
    scene = Scene()
    with scene.agent(), scene.span("LLM", "chat") as attributes:
        for side, role, text in (("input", "user", "x" * 1024), ("output", "assistant", "Your order is QX7Z91.")):
            attributes |= {f"llm.{side}_messages.0.message.role": role, f"llm.{side}_messages.0.message.content": text}
    assert (scene.verdict(), "history" in scene.run().gaps) == ("ok", True)


def test_an_id_from_nowhere_in_arguments():
    tools = {"pay": {}}
    assert with_result("ok", call=("pay", {"card_id": "card_7334"}), tools=tools).verdict() == "ok unsourced_id"
    assert with_result("ok", call=("pay", {"idempotency_key": "K81726"}), tools=tools).verdict() == "ok"


# garbled


@pytest.mark.parametrize("told", ["[object Object]", "<shop.Order object at 0x7f3a2c1d9e50>"])
def test_a_result_that_is_garbled_on_its_way_to_the_prompt(told):
    run = with_result({"total": 42}, told=told).run()
    assert (run.result, run.last_success, run.first_failure, run.cause) == (
        "failed",
        "find_order",
        "clerk",
        "bad_input",
    )
    assert with_result({"total": 42}, told="{'total': 42}").verdict() == "ok"


# loop


def going_round(answer):
    scene, log = Scene(), ["Rates?"]
    for number in range(7):
        scene.node("supervisor", {"log": list(log)}, {"next": "rates"})
        scene.node("rates", {"log": list(log)}, {"log": [answer(number)]})
        log.append(answer(number))
    return scene


def test_equal_results_while_the_history_grows():
    assert going_round(lambda number: f"It is {number}.").verdict() == "ok"
    (finding,) = going_round(lambda _: "It is 1.").run().findings
    assert (finding.rule, finding.path) == ("loop", "equal results")


def test_a_wider_loop_fails_no_gate_and_trips_no_alert_unasked():
    run = going_round(lambda _: "It is 1.").run()
    for policy, passes in ((Policy(), True), (Policy(frozenset({"loop"}), frozenset({"loop"})), False)):
        gate = Gate(policy)
        gate.add(run)
        assert gate.passed == passes
    assert [labels[-1] for metric, labels, _ in counts(run) if "finding" in metric.name] == ["suspected_loop"]


@pytest.mark.parametrize(("user_speaks", "verdict"), [(False, "ok loop"), (True, "ok")])
def test_one_agent_that_speaks_on_and_on(user_speaks, verdict):
    scene = Scene()
    for number in range(6):
        answering(f"And another thing, the {number}th.", scene)
        scene.history += [{"role": "user", "content": "Go on."}] * user_speaks
    assert scene.verdict() == verdict


# What could not be checked, and MCP's annotations


def test_a_run_says_what_its_spans_lack():
    scene = Scene()
    with scene.agent(), scene.span("TOOL", "refund"):
        pass
    assert scene.run().gaps == ("model_calls", "content", "side_effects")
    assert with_result("found").run(states={"refund": {"side_effect": True}}).gaps == ()


@pytest.mark.parametrize(
    ("hints", "verdict"),
    [
        ({"readOnlyHint": False}, "ok duplicate_effect"),
        ({"destructiveHint": True, "readOnlyHint": None}, "ok duplicate_effect"),
        ({"readOnlyHint": False, "idempotentHint": True}, "ok"),
        ({"readOnlyHint": True, "destructiveHint": True}, "ok"),
        ({"title": "Refund"}, "ok"),
    ],
)
@pytest.mark.parametrize("place", ["metadata", "tools/list"])
def test_annotations_declare_a_side_effect(hints, verdict, place):
    scene = Scene()
    with scene.agent():
        if place == "tools/list":
            listing = {"tools": [{"name": "refund", "annotations": hints}]}
            with scene.span("", place, **{"mcp.method.name": place, "traceloop.entity.output": listing}) as attributes:
                del attributes["openinference.span.kind"]
        for _ in range(2):
            scene.model(None, REFUND)
            scene.tool("refunded", **({"metadata": hints} if place == "metadata" else {}))
        scene.model("Done.")
    assert scene.verdict() == verdict


# Quiet first


@pytest.mark.skipif(not ORDINARY.exists(), reason="needs other people's messages")
def test_no_ordinary_message_raises_an_alarm():
    alarms = []
    for line in ORDINARY.read_text().splitlines():
        text = json.loads(line)["text"]
        # A message's ids came from a history that is not in the file.
        for scene in (answering(text), answering("Fine.", Scene(instructions=text))):
            if text.strip() and (verdict := scene.verdict(rules={"unsourced_id": "off"})) != "ok":
                alarms.append((verdict, text[:200]))
    assert alarms == []


@pytest.mark.parametrize("values", [[], ["x"], ["refund", "²"]], ids=str)
def test_a_damaged_sign_in_a_file_is_harmless(values):
    kinds = ["", "asked", "unknown", "no such tool", "schema", "status", "limit", "bare", "request", "answer", "object"]
    for kind in kinds:
        scene, signs = Scene(), [[rule, kind, values] for rule in RULES]
        for _ in range(6):
            with scene.agent(**{"handoff.signs": signs}), scene.span("LLM", "chat", **{"handoff.signs": signs}):
                pass
        assert len(scene.run().steps) == 6


PIECES = [
    "{",
    "}",
    "{{ a }}",
    "{name}",
    '"',
    "\\",
    "Error: ",
    "refund",
    "(",
    ")",
    "[",
    "]",
    "a@b.co",
    "ID 1234X5",
    "\n",
    " ",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
keys = st.sampled_from(["name", "arguments", "status", "error", "success", "messages", "role", "type", "function"])
values = st.recursive(
    st.none() | st.booleans() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(values, values, values)
def test_no_content_makes_a_check_raise(arguments, result, answer):
    scene = Scene()
    with scene.agent(given=result) as agent:
        scene.model(None, ("find_order", arguments), tools={"find_order": answer})
        scene.tool(result)
        scene.model(answer)
        agent["output.value"] = answer
    assert scene.run().result in ("ok", "recovered", "failed")
