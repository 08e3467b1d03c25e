"""What is settled about a step before it runs. A bad argument is logged and counted, and the rest still applies."""

import hashlib
import inspect
from collections.abc import Callable
from enum import Enum
from functools import cached_property, partial
from typing import Any, Literal, get_args

from msgspec import Struct

from otel_handoff import _names as names
from otel_handoff._engine.records import OnViolation, Record, Role, Side, StepKind, Violation
from otel_handoff._guard import guarded
from otel_handoff._live.losses import lose
from otel_handoff._payloads import Checked, Contract, SignatureChecks, compile_contract
from otel_handoff._payloads.signatures import Result
from otel_handoff._pipeline import Pipeline

Kind = Literal["agent", "tool", "step", "run", "handoff", "outcome"]

MAX_NAME_LENGTH = 200
"""Of a state, a workflow, a session, an id or a key. Longer ones are cut, and end in a hash of the whole."""

_MAX_CACHED_CONTRACTS = 256
_OPERATIONS: dict[Kind, tuple[str, str]] = {
    "agent": ("invoke_agent", "gen_ai.agent.name"),
    "step": ("invoke_agent", "gen_ai.agent.name"),
    "tool": ("execute_tool", "gen_ai.tool.name"),
    "run": ("invoke_workflow", "gen_ai.workflow.name"),
}
_ROLES: dict[Kind, Role] = {"run": "run", "handoff": "handoff", "outcome": "note"}


class ValueChecks:
    """The contracts of a block or a handoff, whose input is one value and not a call's arguments."""

    def __init__(self, accepts: Any, returns: Any, on_violation: OnViolation | None) -> None:
        self._accepts = _contract(accepts)
        self._returns = _contract(returns)
        self._on_violation = on_violation or "fault"

    def check_input(self, value: Any, max_bytes: int) -> Result:
        return self._check(self._accepts, value, "input", max_bytes)

    def check_output(self, value: Any, max_bytes: int) -> Result:
        return self._check(self._returns, value, "output", max_bytes)

    def check_arguments(self, contract: Contract, value: Any, max_bytes: int) -> Checked:
        return contract.check(value, max_bytes)

    def _check(self, contract: Contract | None, value: Any, side: Side, max_bytes: int) -> Result:
        if contract is None:
            return None, ()
        checked = contract.check(value, max_bytes)
        if checked.result != "violated":
            return checked.result, ()
        return "violated", (Violation(side, checked.path, checked.detail, self._on_violation),)


class StepPlan(Struct, frozen=True):
    """What one pipeline's config makes of a definition."""

    pipeline: Pipeline
    record: Record
    """Each execution fills in a copy."""
    max_bytes: int
    can_raise: bool
    """So its contracts are checked even where nothing records the span."""
    has_more_to_do: bool
    """The config has contracts for its payloads, or has them captured."""


class Definition(Struct):
    """A decorator's or a block's arguments, checked and compiled. Every execution of it starts from this."""

    kind: Kind
    role: Role
    step_kind: StepKind
    name: str
    span_name: str
    attributes: dict[str, Any]
    checks: SignatureChecks | ValueChecks
    after: str = ""
    side_effect: bool = False
    raises: bool = False
    by_name: bool = False
    """It is a function's, so its input is the arguments by name."""
    is_method: bool = False
    session: str = ""
    resumed: bool = False
    plan: StepPlan | None = None
    """The latest. A process nearly always has one pipeline."""

    def make_plan(self, pipeline: Pipeline) -> StepPlan:
        role, state, config = self.role, self.name, pipeline.config
        side_effect, has_contracts = self.side_effect, False
        if role in ("step", "handoff"):
            state = pipeline.state(state) or ""
            role, has_contracts = role if state else "other", state in pipeline.inspector.contracts
        if role == "step" and state in pipeline.rules.states:
            side_effect |= pipeline.rules.states[state].side_effect
        record = Record("", "", "", 0, 0, role, state, self.name if state != self.name else "", self.step_kind, "open")
        record.after, record.side_effect = (self.after and pipeline.state(self.after)) or "", side_effect
        record.session, record.resumed = self.session, self.resumed
        self.plan = plan = StepPlan(
            pipeline,
            record,
            max_bytes=config.limits.max_payload_bytes,
            can_raise=self.raises or has_contracts,
            has_more_to_do=has_contracts or config.capture_content,
        )
        return plan


def define(
    kind: Kind,
    name: object,
    func: Callable[..., Any] | None = None,
    *,
    accepts: Any = None,
    returns: Any = None,
    on_violation: OnViolation | None = None,
    after: object = None,
    side_effect: bool = False,
) -> Definition:
    name = text(name)
    if not name and kind in ("agent", "tool", "step", "handoff"):
        bad_argument(f"a {kind} needs a name; it is counted as {names.UNKNOWN}")
        name = names.UNKNOWN
    if on_violation is not None and on_violation not in get_args(OnViolation):
        bad_argument(f"{name}: on_violation is {on_violation!r}, not 'fault', 'warn' or 'raise'; it is ignored")
        on_violation = None
    try:
        checks = _checks(func, accepts, returns, on_violation)
    except guarded(ValueError) as error:
        bad_argument(f"{name}: its contracts are ignored: {error}")
        checks = _checks(func, None, None, on_violation)

    attributes: dict[str, Any] = {names.KIND: kind}
    span_name = f"{kind} {name}"
    if kind in _OPERATIONS:
        operation, name_attribute = _OPERATIONS[kind]
        attributes["gen_ai.operation.name"] = operation
        span_name = f"{operation} {name}".strip()
        if name:
            attributes[name_attribute] = name
    elif kind == "handoff":
        attributes[names.TO] = name
    step_kind: StepKind = "agent" if kind == "agent" else "tool" if kind == "tool" else "step"
    role = _ROLES.get(kind, "step")
    return Definition(
        kind,
        role,
        step_kind,
        name,
        span_name,
        attributes,
        checks,
        text(after),
        bool(side_effect),
        on_violation == "raise",
        func is not None,
        func is not None and _is_method(func),
    )


def text(value: object) -> str:
    """A name or an id as it goes on a span. Enums, numbers and UUIDs are welcome."""
    if value is None:
        return ""
    if type(value) is str and len(value) <= MAX_NAME_LENGTH and value.isascii():
        return value
    whole = str(value.value if isinstance(value, Enum) else value).encode(errors="replace")
    result = whole.decode()
    if len(result) <= MAX_NAME_LENGTH:
        return result
    return f"{result[: MAX_NAME_LENGTH - 17]}~{hashlib.sha256(whole).hexdigest()[:16]}"


def name_of(func: Any) -> str:
    """What a decorated thing is called, unless the decorator names it."""
    while isinstance(func, partial | cached_property | property):
        func = func.fget if isinstance(func, property) else func.func
    return getattr(func, "__name__", type(func).__name__)


def bad_argument(message: str) -> None:
    lose("bad_argument", message + ".")


def _is_method(func: Callable[..., Any]) -> bool:
    code = getattr(inspect.unwrap(func), "__code__", None)
    return code is None or code.co_varnames[: min(1, code.co_argcount)] in (("self",), ("cls",))


def _checks(
    func: Callable[..., Any] | None, accepts: Any, returns: Any, on_violation: OnViolation | None
) -> SignatureChecks | ValueChecks:
    if func is None:
        return ValueChecks(accepts, returns, on_violation)
    return SignatureChecks(func, accepts, returns, on_violation)


_contracts: dict[object, Contract] = {}


def _contract(source: Any) -> Contract | None:
    """Cached, because a block's contracts are given anew each time that it runs."""
    if source is None:
        return None
    key = repr(source) if isinstance(source, dict) else source
    try:
        contract = _contracts.get(key)
    except TypeError:  # Not hashable.
        return compile_contract(source)
    if contract is None:
        if len(_contracts) >= _MAX_CACHED_CONTRACTS:
            _contracts.clear()
        contract = _contracts[key] = compile_contract(source)
    return contract
