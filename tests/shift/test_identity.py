"""An approval and a key belong to one action."""

import functools
from contextlib import suppress

import pytest

import otel_handoff as oh
from otel_handoff.shift import KeyConflict, NeedsApproval, ShiftError

ran = []


def remind(user):
    ran.append("remind")


def delete(user):
    ran.append("delete")


class Resource:
    def __init__(self, name=""):
        self.name = name

    def drop(self, user):
        ran.append(type(self).__name__)


class Drafts(Resource):
    pass


class Tool:
    def __init__(self, function):
        self.name, self.description, self.function = function.__name__, "A tool.", function

    def invoke(self, user):
        self.function(user)

    __call__ = invoke


def wrapped(function):
    def wrapper(user):
        function(user)

    return wrapper


def defined_in(module):
    scope = {"__name__": module, "ran": ran}
    exec("def send(user): ran.append(__name__)", scope)
    return scope["send"]


NAMED_APART = {
    "functions": (remind, delete),
    "partials": (functools.partial(remind), functools.partial(delete)),
    "decorated": (oh.tool(remind), oh.tool(delete)),
    "an inherited method": (Drafts().drop, Resource().drop),
    "tools": (Tool(remind), Tool(delete)),
    "the method of tools": (Tool(remind).invoke, Tool(delete).invoke),
}
NAMED_ALIKE = {
    "lambdas": (lambda user: remind(user), lambda user: delete(user)),
    "one lambda": [lambda user, tool=tool: tool(user) for tool in (remind, delete)],
    "closures": (wrapped(remind), wrapped(delete)),
    "closures over tools": (wrapped(Tool(remind)), wrapped(Tool(delete))),
    "modules": (defined_in("mail"), defined_in("sms")),
}


@pytest.fixture
def shift(used_desk):
    ran.clear()
    with used_desk.take_over("night", probation=3600) as shift:
        yield shift


@pytest.mark.parametrize("pair", [*NAMED_APART, *NAMED_ALIKE])
def test_an_approval_covers_no_other_function(shift, desk, pair):
    drafted, other = (NAMED_APART | NAMED_ALIKE)[pair]
    with pytest.raises(NeedsApproval):
        shift.once("k", drafted, "ana")
    for _ in ("as a draft", "approved"):
        with pytest.raises(KeyConflict):
            shift.once("k", other, "ana")
        desk.approve("k")
    assert ran == []
    shift.once("k", drafted, "ana")
    assert len(ran) == 1


@pytest.mark.parametrize("pair", NAMED_APART)
def test_a_finished_key_does_not_answer_for_another_function(shift, pair):
    done, other = NAMED_APART[pair]
    shift.once("k", done, "ana", irreversible=False)
    with pytest.raises(KeyConflict, match="needs another"):
        shift.once("k", other, "ana")


@pytest.mark.parametrize("not_done", [(), TimeoutError])
def test_a_key_that_raised_is_not_settled_by_another_function(shift, outbox, not_done):
    with pytest.raises(TimeoutError):
        shift.once("k", outbox.timing_out(), "ana", irreversible=False, not_done=not_done)
    with pytest.raises(KeyConflict):
        shift.once("k", delete, "ana", irreversible=False, exists=lambda: False)


def test_an_approval_of_a_held_action_covers_the_one_that_was_shown(shift, desk):
    shift.quarantine("ana", "unclear")
    for action in (Tool(remind).invoke, delete):
        with suppress(ShiftError):
            shift.once("k", action, "ana", subject="ana")
    assert [each.name for each in desk.status().note.pending] == ["remind.invoke"]
    desk.approve("k")
    desk.resolve("ana")
    with pytest.raises(KeyConflict):
        shift.once("k", delete, "ana", subject="ana")


@pytest.mark.parametrize(
    "pair",
    [
        (Drafts("day").drop, Drafts("night").drop),
        (remind, oh.tool(remind)),
        (wrapped(remind), wrapped(remind)),
        (defined_in("__main__"), defined_in("agent")),
    ],
)
def test_a_successors_copy_of_the_function_is_the_same_action(shift, desk, pair):
    with pytest.raises(NeedsApproval):
        shift.once("k", pair[0], "ana")
    desk.approve("k")
    for action in reversed(pair):
        shift.once("k", action, "ana")
    assert len(ran) == 1


def test_a_finished_key_outlasts_a_move_to_another_module(shift):
    for module in ("old", "new"):
        shift.once("k", defined_in(module), "ana", irreversible=False)
    assert ran == ["old"]
