"""`run`, `step` and `attempt`: context managers, for `with` and `async with` alike."""

from collections.abc import Callable
from contextvars import Token
from types import TracebackType
from typing import Any, Self, TypeVar, cast

from opentelemetry.context import Context, attach, get_current

from otel_handoff._api.definition import Definition, Kind, bad_argument, define, name_of, text
from otel_handoff._api.execution import EXECUTION_KEY, Execution, begin
from otel_handoff._api.switching import leave_block, pin_variables
from otel_handoff._api.wrappers import decorate, is_decorated
from otel_handoff._engine.records import Attempt, OnViolation
from otel_handoff._guard import guarded
from otel_handoff._live.attempt_scope import ATTEMPT_KEY, AttemptScope
from otel_handoff._live.losses import failed, reporting
from otel_handoff._live.tagger import run_id_of
from otel_handoff._payloads import ABSENT

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class _Scope:
    """Makes a context current for the length of a block."""

    def __init__(self) -> None:
        self._entered: list[tuple[Token[Context], Context, Context] | None] = []

    def __enter__(self) -> Self:
        pin_variables()
        before = get_current()
        context = self._begin(before)
        self._entered.append(None if context is None else (attach(context), context, before))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        entered = self._entered.pop()
        if entered is not None:
            leave_block(*entered, closing=isinstance(error, GeneratorExit))
            self._end(entered[1], error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _begin(self, current: Context) -> Context | None:
        raise NotImplementedError

    def _end(self, context: Context, error: BaseException | None) -> None:
        raise NotImplementedError


class _SpanScope(_Scope):
    """A block with a span of its own: a run or a step."""

    def __init__(self, kind: Kind, name: object, payload: Any, **options: Any) -> None:
        super().__init__()
        self._kind = kind
        self._name = name
        self._input = payload
        self._options = options
        self._execution: Execution | None = None

    def __call__(self, func: F) -> F:
        """Used as a decorator, it does the same around each call."""
        decorated: F = decorate(self._define, func)
        return decorated

    def _define(self, func: Callable[..., Any] | None = None) -> Definition:
        return define(self._kind, self._name, func, **self._options)

    def _begin(self, current: Context) -> Context | None:
        try:
            execution = self._execution = begin(self._define())
        except guarded() as error:
            failed("starting a block", error)
            return None
        if execution is None:
            return None
        execution.admit(self._input)
        return execution.context

    def _end(self, context: Context, error: BaseException | None) -> None:
        execution: Any = context[EXECUTION_KEY]
        execution.end(error)


class RunBlock(_SpanScope):
    """What `with run(...) as` gives."""

    run_id: str = ""
    """For `record_outcome(run_id=...)` and `otel-handoff show`. Empty if nothing records the run."""

    def __init__(self, workflow: object, payload: Any, after: object, session: object, resumed: bool) -> None:
        super().__init__("run", workflow, payload, after=after)
        self._session = session
        self._resumed = resumed

    def _define(self, func: Callable[..., Any] | None = None) -> Definition:
        definition = super()._define(func)
        definition.session, definition.resumed = text(self._session), bool(self._resumed)
        return definition

    def _begin(self, current: Context) -> Context | None:
        context = super()._begin(current)
        execution = self._execution
        if execution is not None and execution.node is not None:
            self.run_id = run_id_of(execution.node.run)
        elif execution is not None and (record := execution.record) is not None:
            self.run_id = f"{record.trace_id}-{record.span_id}" if record.parent_id else record.trace_id
        return context


class StepBlock(_SpanScope):
    """What `with step(...) as` gives."""

    def record_output(self, value: T) -> T:
        """Check what the step gives, and return it unchanged. May raise `ContractError`."""
        if self._execution is not None:
            self._execution.check_output(value)
        return value


class AttemptBlock(_Scope):
    """What `attempt(...)` gives."""

    def __init__(self, operation_id: object, number: object, **ids: object) -> None:
        super().__init__()
        self._operation_id = operation_id
        self._number = number
        self._ids = ids

    def _begin(self, current: Context) -> Context | None:
        with reporting("starting an attempt"):
            operation_id, number = text(self._operation_id), self._number
            if not operation_id:
                bad_argument("attempt() needs an operation id; only its idempotency key is used")
            if number is not None and not (isinstance(number, int) and 0 < number < 2**31):
                bad_argument("an attempt's number must be a whole number from 1; it numbers itself")
                number = None
            ids = {name: text(value) for name, value in self._ids.items()}
            declared = Attempt(operation_id=operation_id, number=int(number or 0), **ids)
            return Context({**current, ATTEMPT_KEY: AttemptScope(declared)})
        return None

    def _end(self, context: Context, error: BaseException | None) -> None:
        """A block that holds no step describes the step that holds it."""
        block: Any = context[ATTEMPT_KEY]
        execution: Any = context.get(EXECUTION_KEY)
        record = execution.record if execution is not None else None
        if block.used or record is None or record.role != "step" or not block.declared.operation_id:
            return
        with reporting("ending an attempt"):
            if record.attempt is None or not record.attempt.operation_id or record.attempt.attempt_id == record.span_id:
                execution.claim(record, block)


def _without_brackets(block: Callable[[str], _SpanScope], func: Any) -> object:
    """`@run` or `@step` straight over a function."""
    return block(name_of(func))(func)


def run(
    workflow: str | None = None,
    *,
    session: object = None,
    after: str | None = None,
    resumed: bool = False,
    input: Any = ABSENT,
) -> RunBlock:
    """A run: the unit that gets one verdict. Without it, a run is a trace.

    Args:
        workflow: What the counters file it under. The default is `service.name`.
        session: The id of the conversation that it belongs to.
        after: The state in which the conversation's last turn ended.
        resumed: It takes up a run that paused or broke, so an equal side effect in it is a duplicate.
        input: What it was asked. Garbled text that is already in there is no step's fault.
    """
    if is_decorated(workflow):
        return cast(RunBlock, _without_brackets(run, workflow))
    return RunBlock(workflow, input, after, session, resumed)


def step(
    name: str,
    *,
    input: Any = ABSENT,
    accepts: Any = None,
    returns: Any = None,
    on_violation: OnViolation | None = None,
    after: str | None = None,
    side_effect: bool = False,
) -> StepBlock:
    """A step of the state `name`, for code that is not one function.

    `input` is what it was handed, and `record_output` on the block takes what it gives. The other arguments are
    those of `agent`.
    """
    if is_decorated(name):
        return cast(StepBlock, _without_brackets(step, name))
    return StepBlock(
        "step",
        name,
        input,
        accepts=accepts,
        returns=returns,
        on_violation=on_violation,
        after=after,
        side_effect=side_effect,
    )


def attempt(
    operation_id: object,
    *,
    idempotency_key: object = None,
    attempt_id: object = None,
    number: int | None = None,
    retry_of: object = None,
    fallback_of: object = None,
) -> AttemptBlock:
    """Mark the steps in a block as an attempt at one operation. It may stand inside a retry loop, or around it.

    Args:
        operation_id: What all attempts at this piece of work share, such as `invite-7`.
        idempotency_key: The key under which the callee ignores a repeat. It is exported as it is.
        attempt_id: The default is the id of the attempt's first span.
        number: The default is one more than the operation's last attempt in this run.
        retry_of: The attempt id that this retries. The default is the operation's last attempt.
        fallback_of: The id of the failed operation that this one stands in for.
    """
    return AttemptBlock(
        operation_id,
        number,
        idempotency_key=idempotency_key,
        attempt_id=attempt_id,
        retry_of=retry_of,
        fallback_of=fallback_of,
    )
