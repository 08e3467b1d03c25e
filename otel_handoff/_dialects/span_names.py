"""Gets a state's name out of a span's name, for spans that have no attribute to give it."""

import re
from functools import lru_cache

_METHOD = re.compile(r"\.(__call__|_?a?(call|run|invoke|forward|execute|stream)(_?[aA]?[sS]ync|_?[sS]tream(ed)?)?)$")
_ID = re.compile(r"[\s_.:#/-]*[(\[]?(?<![0-9a-z])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,})[)\]]?", re.I)
_COUNTER = re.compile(r"\s*(#\d+|\[\d+\]|\(\d+\))$")
_TURN = re.compile(r"(\w+[\s_.:-])?(turn|iteration|round|cycle|loop)[\s_.:#-]*\d*|step[\s:#]+\d+", re.I)
_EVENT = re.compile(
    r"(.*[.:/]|on_?)?(start(ed)?|end(ed)?|finish(ed)?|success|completed|error|failed|(partial_?)?update|new_?token)"
    r"([\s_#-]*\d+)?",
    re.I,
)


def without_method(name: str) -> str:
    """`search` for `search.__call__`, and `Planner` for `Planner.run`."""
    return _METHOD.sub("", name) or name


@lru_cache(maxsize=1024)
def state_in(name: str) -> str:
    """The name without what differs from call to call. `worker_2` and `worker-2` stay: they may be two agents."""
    return without_method(_COUNTER.sub("", _ID.sub("", name))).lstrip(" .:") or name


def is_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def is_turn(name: str) -> bool:
    """Whether it names one round of an agent's loop, such as `Step 3`."""
    return _TURN.fullmatch(name) is not None


def is_event(name: str) -> bool:
    """Whether it names a moment in the life of the step around it, such as `error`."""
    return _EVENT.fullmatch(name) is not None


@lru_cache(maxsize=1024)
def words(name: str) -> tuple[str, ...]:
    """In lower case, whether they are joined by separators or by capitals."""
    return tuple(word.casefold() for word in re.findall(r"[^\W_](?:[^\W_A-Z]+|[A-Z]*(?![a-z]))", name))
