"""What the package knows of the vendors whose SDKs trace agents themselves."""

import sys
from contextlib import ExitStack
from functools import wraps
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from otel_handoff._guard import ignoring
from otel_handoff._live.convert import scope_name
from otel_handoff._live.losses import reporting, warn_once
from otel_handoff._live.open_runs import open_span_of
from otel_handoff._live.providers import is_ours
from otel_handoff._live.sdk_internals import processors_in
from otel_handoff._live.zero_code.patching import replace

LANGSMITH_SPANS = "langsmith._internal.otel._otel_exporter"
"""LangSmith imports this only in its OpenTelemetry mode."""
MLFLOW_SCOPE = "mlflow.tracing"

_PACKAGES = frozenset(
    {
        *("agentops", "arize", "braintrust", "langfuse", "langsmith", "lmnr", "logfire", "mlflow", "openlit"),
        *("opik", "phoenix", "traceloop", "weave"),
    }
)
_CLIENTS = {"openai": ("OpenAI", "AsyncOpenAI"), "anthropic": ("Anthropic", "AsyncAnthropic")}


def vendor_of(processor: object, resource: Resource) -> str:
    """The vendor to which a span processor sends, on a provider with that resource. Empty for any other backend."""
    # These two use the SDK's own classes.
    if hasattr(processor, "_traceloop_processor"):
        return "traceloop"
    if "langsmith.internal_provider" in resource.attributes:
        return "langsmith"
    kinds = (*type(processor).__mro__, type(getattr(processor, "span_exporter", None)))
    return next((package for kind in kinds if (package := kind.__module__.partition(".")[0]) in _PACKAGES), "")


def is_seen(tracer: object) -> bool:
    """Whether the package gets a tracer's spans. A wrapper is taken to stand for the global provider."""
    if tracer is None or isinstance(tracer, trace.NoOpTracer):
        return False
    chain = getattr(tracer, "span_processor", None)
    return chain is None or any(map(is_ours, processors_in(chain)))


def mlflow_provider(*, start: bool = False) -> TracerProvider | None:
    """MLflow keeps a provider to itself, which it makes at its first span, or here with `start`."""
    module: Any = sys.modules.get("mlflow.tracing.provider")
    with ignoring(AttributeError):
        if start:
            module._get_tracer(module.__name__)
        provider = module.provider.get()
        return provider if isinstance(provider, TracerProvider) else None
    return None


def mlflow_is_seen() -> bool:
    """Whether the package gets the span that MLflow would make now."""
    provider = mlflow_provider(start=True)
    return provider is not None and is_seen(provider.get_tracer(__name__)) and not _mlflow_stands_apart()


def is_mlflows(resource: Resource) -> bool:
    return resource.attributes.get("telemetry.sdk.name") == "mlflow"


def is_mlflows_echo(_: object) -> bool:
    """Whether the span that MLflow is starting would make a second run of one that the app has marked."""
    if apart := _mlflow_stands_apart():
        warn_once(
            "MLflow's spans cannot join a run or step that otel_handoff began, so inside one they are left out, and "
            "frameworks' instrumentors take their place. To keep them, use @mlflow.trace in place of the run."
        )
    return apart


def _mlflow_stands_apart() -> bool:
    """Whether a run or step of the app's decorators is open, in a run that MLflow's own context knows nothing of."""
    node = open_span_of(trace.get_current_span())
    while node is not None and node.record is None:
        node = node.parent
    if node is None or scope_name(node.run.top).startswith(MLFLOW_SCOPE):
        return False
    parent = open_span_of(sys.modules["mlflow.tracing.provider"].get_current_otel_span())
    return parent is None or parent.run is not node.run


def mlflow_autologs(flavor: str) -> bool:
    """Whether MLflow traces that library's calls, where the package sees it."""
    module = sys.modules.get("mlflow.utils.autologging_utils")
    return module is not None and not module.autologging_is_disabled(flavor) and mlflow_is_seen()


def model_wrappers() -> tuple[str, ...]:
    """The modules that have made a span for a model call by the time it reaches the provider's SDK."""
    return ("langfuse.openai", "langsmith") if LANGSMITH_SPANS in sys.modules else ("langfuse.openai",)


def logfire_instruments(sdk: str) -> bool:
    """Whether Logfire, as the global provider, traces both of a provider's clients."""
    clients = (getattr(sys.modules.get(sdk), name, None) for name in _CLIENTS[sdk])
    is_global = type(trace.get_tracer_provider()).__module__.startswith("logfire.")
    return is_global and all(getattr(each, "_is_instrumented_by_logfire", False) for each in clients)


def langsmiths_tool(since: int) -> str:
    """The name of the tool that LangSmith is tracing, if it began at or after `since`. It has no span yet."""
    helpers = sys.modules.get("langsmith.run_helpers") if LANGSMITH_SPANS in sys.modules else None
    run = helpers and helpers.get_current_run_tree()
    return str(run.name) if run and run.run_type == "tool" and run.start_time.timestamp() * 1e9 >= since else ""


def wait_for_langsmith(undo: ExitStack) -> None:
    """LangSmith makes its spans later, on another thread. The run around the call stays open for them."""
    client = sys.modules["langsmith.client"].Client
    original = client.create_run

    @wraps(original)
    def create_run(self: Any, *args: Any, **kwargs: Any) -> Any:
        with reporting("keeping a run open for LangSmith"):
            if getattr(self, "otel_exporter", None) and (around := open_span_of(trace.get_current_span())):
                around.run.lingers = True
        return original(self, *args, **kwargs)

    replace(undo, client, "create_run", create_run)
