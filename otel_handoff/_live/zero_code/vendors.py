"""What the package knows of the vendors whose SDKs trace agents themselves."""

from opentelemetry.sdk.resources import Resource

_PACKAGES = frozenset(
    {
        *("agentops", "arize", "braintrust", "langfuse", "langsmith", "lmnr", "logfire", "mlflow", "openlit"),
        *("opik", "phoenix", "traceloop", "weave"),
    }
)


def is_vendors(processor: object, resource: Resource) -> bool:
    """Whether a span processor, on a provider with that resource, sends to such a vendor."""
    exporter = getattr(processor, "span_exporter", None)
    kinds = (*type(processor).__mro__, type(exporter))
    return (
        any(kind.__module__.partition(".")[0] in _PACKAGES for kind in kinds)
        # These two use the SDK's own classes.
        or hasattr(processor, "_traceloop_processor")
        or "langsmith.internal_provider" in resource.attributes
    )
