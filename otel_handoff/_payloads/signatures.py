"""Compiles what a user gives as a contract, and applies it to a decorated function's arguments and result."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from otel_handoff._engine.records import CheckResult, OnViolation, Side, Violation
from otel_handoff._guard import guarded
from otel_handoff._payloads.contracts import UNCHECKED, Checked, Contract
from otel_handoff._payloads.values import MAX_BYTES

if TYPE_CHECKING:
    from otel_handoff._payloads.shapes import Shape

Result = tuple[CheckResult | None, tuple[Violation, ...]]
"""None where that side has no contract."""

_NO_CONTRACT: Final[Result] = (None, ())
_PASSED: Final[Result] = ("passed", ())
_UNCHECKED: Final[Result] = ("unchecked", ())
_EMPTY: Final = inspect.Parameter.empty


def compile_contract(source: Any) -> Contract:
    """A mapping is a JSON Schema, and raises ValueError if it is invalid. Anything else is taken as a type."""
    if isinstance(source, Contract):
        return source
    if isinstance(source, Mapping | bool):
        from otel_handoff._payloads.schemas import SchemaContract

        return SchemaContract(source)
    from otel_handoff._payloads.hints import TypeContract

    return TypeContract(source)


class SignatureChecks:
    """A decorated function's contracts: those given to the decorator, else its type hints.

    Making one raises ValueError for an invalid schema. Hints are read at the first call.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        accepts: Any = None,
        returns: Any = None,
        on_violation: OnViolation | None = None,
    ) -> None:
        self._func = func
        self._on_violation = on_violation
        self._sources = (accepts, returns)
        # Schemas are compiled now, so that a mistake shows at once. Types wait for their forward references.
        self._accepts, self._returns = (
            compile_contract(source) if isinstance(source, Mapping | bool | Contract) else None
            for source in self._sources
        )
        self._hints: dict[str, Shape | None] | None = None
        self._return_hint: Shape | None = None

        signature = _signature(func)
        parameters = list(signature.parameters.values())
        self.receiver = parameters.pop(0).name if parameters and parameters[0].name in ("self", "cls") else ""
        self._parameters = parameters
        self._return_annotation = signature.return_annotation
        self._positional = tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._defaults = {p.name: p.default for p in parameters if p.default is not _EMPTY}
        self._names = frozenset(p.name for p in parameters if p.kind is not p.VAR_KEYWORD)
        self._keywords_hint: Shape | None = None
        inner = _unwrapped(func)
        # A call that lacks one of these goes through a decorator that adds arguments, and so may move the others.
        self._required = frozenset(self._positional).difference(self._defaults) if inner is not func else frozenset()
        sole = len(parameters) == 1 and parameters[0].kind not in (
            parameters[0].VAR_POSITIONAL,
            parameters[0].VAR_KEYWORD,
        )
        self._sole = parameters[0].name if sole else ""
        self._streams = any(map(_is_generator, (func, inner)))

    def arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """By parameter name, with no defaults and no `self` or `cls`. Extra keywords stand under their own names."""
        if self.receiver:
            args = args[1:]
        if len(args) == 1 and self._positional and not kwargs:
            return {self._positional[0]: args[0]}
        named = dict(zip(self._positional, args))  # noqa: B905 - the keyword would double the cost
        if len(args) > len(self._positional):
            named[self._rest] = args[len(self._positional) :]
        if kwargs:
            named.update(kwargs)
            named.pop(self.receiver, None)
        return named

    def check_input(self, arguments: dict[str, Any], max_bytes: int = MAX_BYTES) -> Result:
        hints = self._hints if self._hints is not None else self._read_hints()
        if self._required and not self._required <= arguments.keys():
            return _UNCHECKED
        if self._accepts is not None:
            return self._result(self.check_arguments(self._accepts, arguments, max_bytes), "input", "fault")
        result: CheckResult | None = None
        violations: tuple[Violation, ...] = ()
        for name, value in arguments.items():
            if (shape := hints.get(name, self._keywords_hint)) is None:
                continue
            if type(value) in shape.exact or value is self._defaults.get(name, _EMPTY):
                result = result or "passed"
                continue
            checked = shape.judge(value, max_bytes, at=name if name in self._names else "*")
            if checked.result == "violated":
                violations += self._result(checked, "input", "warn")[1]
            elif result != "unchecked":
                result = checked.result
        return ("violated", violations) if violations else (result, ())

    def check_output(self, value: Any, max_bytes: int = MAX_BYTES) -> Result:
        if self._hints is None:
            self._read_hints()
        if self._returns is not None:
            checked = UNCHECKED if self._streams else self._returns.check(value, max_bytes)
            return self._result(checked, "output", "fault")
        shape = self._return_hint
        if shape is None:
            return _NO_CONTRACT
        if type(value) in shape.exact:
            return _PASSED
        return self._result(shape.judge(value, max_bytes), "output", "warn")

    def check_arguments(self, contract: Contract, arguments: dict[str, Any], max_bytes: int = MAX_BYTES) -> Checked:
        """Applies an input contract, the decorator's or the config's.

        It describes the arguments by name. With one parameter it describes that argument, unless all that it names
        is that parameter.
        """
        if not self._required <= arguments.keys():
            return UNCHECKED
        if not self._sole or (contract.keys == {self._sole} and not self._is_sole_hint(contract)):
            return contract.check(arguments, max_bytes, optional=self._defaults)
        if self._sole not in arguments:
            return UNCHECKED
        checked = contract.check(arguments[self._sole], max_bytes)
        if checked.result != "violated":
            return checked
        path = self._sole + ("." if checked.path[:1] not in ("", "[") else "") + checked.path
        return Checked("violated", path, checked.detail, checked.gross)

    def _is_sole_hint(self, contract: Contract) -> bool:
        hint = getattr(contract, "hint", None)
        return hint is not None and self._parameters[0].annotation in (hint, hint.__name__)

    def _result(self, checked: Checked, side: Side, default: OnViolation) -> Result:
        if checked.result != "violated":
            return _PASSED if checked.result == "passed" else _UNCHECKED
        on_violation = self._on_violation or ("fault" if checked.gross else default)
        return "violated", (Violation(side, checked.path, checked.detail, on_violation),)

    def _read_hints(self) -> dict[str, "Shape | None"]:
        from otel_handoff._payloads import shapes
        from otel_handoff._payloads.hints import Scope, TypeContract

        namespace = _namespace(self._func)
        scope = Scope(namespace)
        accepts, returns = self._sources
        if self._accepts is None and accepts is not None:
            self._accepts = TypeContract(accepts, namespace)
        if self._returns is None and returns is not None:
            self._returns = TypeContract(returns, namespace)
        hints: dict[str, Shape | None] = dict.fromkeys(self._names)
        for parameter in self._parameters:
            if parameter.annotation is _EMPTY or (shape := scope.compile(parameter.annotation)) is shapes.ANYTHING:
                continue
            if parameter.kind is parameter.VAR_KEYWORD:
                self._keywords_hint = shape
            else:
                hints[parameter.name] = (
                    shapes.Items(tuple, shape) if parameter.kind is parameter.VAR_POSITIONAL else shape
                )
        if self._return_annotation is not _EMPTY and not self._streams:
            shape = scope.compile(self._return_annotation)
            self._return_hint = None if shape is shapes.ANYTHING else shape
        self._hints = hints
        return hints


def _signature(func: Callable[..., Any]) -> inspect.Signature:
    try:
        if sys.version_info >= (3, 14):
            import annotationlib

            return inspect.signature(func, annotation_format=annotationlib.Format.FORWARDREF)
        return inspect.signature(func)
    except guarded():  # Many built-ins have none.
        return inspect.Signature()


def _unwrapped(func: Callable[..., Any]) -> Any:
    try:
        return inspect.unwrap(func)
    except ValueError:  # It wraps itself.
        return func


def _is_generator(func: Any) -> bool:
    return inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func)


def _namespace(func: Any) -> dict[str, Any]:
    """The names that the function's hints can see: its module's, and those of its closure."""
    try:
        while isinstance(func := inspect.unwrap(func), partial):
            func = func.func
        if not hasattr(func, "__code__"):
            return vars(sys.modules[func.__module__])
        cells = zip(func.__code__.co_freevars, func.__closure__ or (), strict=True)
        return {**func.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    except guarded():
        return getattr(func, "__globals__", {})
