"""What it takes to get spans, and content on them, from each framework."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Literal, NamedTuple

from otel_handoff._live.zero_code import built_in_tracing, langchain_tracers
from otel_handoff._live.zero_code.built_in_tracing import GENAI_CONTENT
from otel_handoff._live.zero_code.gated_provider import GatedProvider

_HIDDEN = "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS, and any TraceConfig that hides them"


class Framework(NamedTuple):
    """A library whose tracing can be switched on: an agent framework, a protocol's SDK or a model provider's."""

    title: str
    name: str
    """As OTEL_PYTHON_DISABLED_INSTRUMENTATIONS spells it."""
    module: str
    """The app uses the framework once it has imported this."""
    packages: tuple[str, ...] = ()
    """Its other packages. An instrumentor may import any of them, so it waits while one is being imported."""
    instrumentors: tuple[str, ...] = ()
    """As `module:class`, the one that sees most first."""
    install: str = ""
    """What to install if it can make no spans."""
    needs_instrumentor: Callable[[], bool] = lambda: True
    around: Callable[[ExitStack], AbstractContextManager[object]] = nullcontext
    """Entered while an instrumentor is being switched on. What it puts on the stack runs when that is undone."""
    built_in: Callable[[GatedProvider, ExitStack], None] | None = None
    """Switches on what the framework brings itself. It goes before any instrumentor."""
    role: Literal["agents", "protocol", "models"] = "agents"
    """A provider's SDK, `models`, is traced only where no framework of `agents` is calling it."""
    mlflow: str = ""
    """MLflow's name for it. While MLflow traces it, we do not."""
    no_spans: str = ""
    no_content: str = ""
    """What to change if a run shows none."""


@contextmanager
def _kept_among_processors(undo: ExitStack) -> Iterator[None]:
    """Apps drop the hosted uploader with `set_trace_processors([])`, which would drop the instrumentor's too."""
    provider = sys.modules["agents.tracing"].get_trace_provider()
    registry = getattr(provider, "_multi_processor", None)
    before = getattr(registry, "_processors", ())
    yield
    if registry is None:
        return
    added = [processor for processor in registry._processors if processor not in before]
    set_processors = provider.set_processors

    def remove() -> None:
        del provider.set_processors
        set_processors([processor for processor in registry._processors if processor not in added])

    provider.set_processors = lambda given: set_processors([*(p for p in given if p not in added), *added])
    undo.callback(remove)


def _mcp_is_untraced() -> bool:
    from importlib.metadata import version

    return version("mcp").startswith(("0.", "1."))


FRAMEWORKS = (
    Framework(
        "LangGraph or LangChain",
        "langchain",
        "langchain_core",
        packages=("langchain_core", "langchain", "langgraph"),
        instrumentors=langchain_tracers.INSTRUMENTORS,
        install="openinference-instrumentation-langchain",
        no_content=f"{_HIDDEN}; other instrumentors need TRACELOOP_TRACE_CONTENT=true or {GENAI_CONTENT}=SPAN_ONLY",
    ),
    Framework(
        "The OpenAI Agents SDK",
        "openai_agents",
        "agents.tracing.processor_interface",  # An app may well have an `agents.tracing` of its own.
        packages=("agents",),
        instrumentors=(
            "openinference.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
            "opentelemetry.instrumentation.openai_agents:OpenAIAgentsInstrumentor",
            "opentelemetry.instrumentation.genai.openai_agents:OpenAIAgentsInstrumentor",
        ),
        install="openinference-instrumentation-openai-agents",
        mlflow="openai",
        around=_kept_among_processors,
        no_spans=(
            "it makes none under OPENAI_AGENTS_DISABLE_TRACING, set_tracing_disabled(True) or tracing_disabled=True. "
            "To keep traces from OpenAI and still have spans, call agents.set_trace_processors([]) instead"
        ),
        no_content=f"unset OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA, and {_HIDDEN}",
    ),
    Framework(
        "Pydantic AI",
        "pydantic_ai",
        "pydantic_ai.agent",
        packages=("pydantic_ai",),
        built_in=built_in_tracing.pydantic_ai,
        mlflow="pydantic_ai",
        no_spans="it makes none for an agent whose `instrument` is False, or after Agent.instrument_all(False)",
        no_content="set include_content=True in its InstrumentationSettings",
    ),
    Framework(
        "Google ADK",
        "google_adk",
        "google.adk.telemetry.context",
        packages=("google.adk",),
        built_in=built_in_tracing.google_adk,
        no_content=f"set {GENAI_CONTENT}=SPAN_ONLY",
    ),
    Framework(
        "Agent Framework",
        "agent_framework",
        "agent_framework",
        no_spans="it makes none under ENABLE_INSTRUMENTATION=false or after disable_instrumentation()",
        # Left to the user, because no gate stands before the logs.
        no_content="set ENABLE_SENSITIVE_DATA=true, which also puts content in its logs",
    ),
    Framework("Strands", "strands", "strands", no_spans="it makes none while its telemetry is disabled"),
    Framework(
        "AutoGen",
        "autogen",
        "autogen_core",
        no_content="its agents' and tools' spans hold none; decorate tools with @otel_handoff.tool to check them",
    ),
    Framework(
        "CrewAI",
        "crewai",
        "crewai",
        instrumentors=("openinference.instrumentation.crewai:CrewAIInstrumentor",),
        install="openinference-instrumentation-crewai",
        mlflow="crewai",
        no_content=_HIDDEN,
    ),
    Framework(
        "smolagents",
        "smolagents",
        "smolagents",
        instrumentors=("openinference.instrumentation.smolagents:SmolagentsInstrumentor",),
        install="openinference-instrumentation-smolagents",
        mlflow="smolagents",
        no_content=_HIDDEN,
    ),
    Framework(
        "LlamaIndex",
        "llama_index",
        "llama_index.core",
        packages=("llama_index",),
        instrumentors=("openinference.instrumentation.llama_index:LlamaIndexInstrumentor",),
        install="openinference-instrumentation-llama-index",
        mlflow="llama_index",
        no_content=_HIDDEN,
    ),
    Framework(
        "Agno",
        "agno",
        "agno.agent",
        packages=("agno",),
        instrumentors=("openinference.instrumentation.agno:AgnoInstrumentor",),
        install="openinference-instrumentation-agno",
        mlflow="agno",
        no_content=_HIDDEN,
    ),
    Framework(
        "Haystack",
        "haystack",
        "haystack.tracing",
        packages=("haystack", "haystack_integrations"),
        instrumentors=(
            "openinference.instrumentation.haystack:HaystackInstrumentor",
            "opentelemetry.instrumentation.haystack:HaystackInstrumentor",
        ),
        install="opentelemetry-haystack",
        built_in=built_in_tracing.haystack,
        mlflow="haystack",
        no_spans="it makes none for us while it has a tracer that is not OpenTelemetry's, or after disable_tracing()",
        no_content="set HAYSTACK_CONTENT_TRACING_ENABLED=true",
    ),
    Framework(
        "DSPy",
        "dspy",
        "dspy",
        instrumentors=("openinference.instrumentation.dspy:DSPyInstrumentor",),
        install="openinference-instrumentation-dspy",
        mlflow="dspy",
        no_content=_HIDDEN,
    ),
    Framework(
        "Semantic Kernel",
        "semantic_kernel",
        "semantic_kernel",
        built_in=built_in_tracing.semantic_kernel,
        no_content=(
            "set SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true, "
            "which also puts content in its logs"
        ),
    ),
    Framework(
        "A2A",
        "a2a",
        "a2a.utils.telemetry",
        packages=("a2a",),
        install="'a2a-sdk>=1.4.1'",
        built_in=built_in_tracing.a2a,
        role="protocol",
        no_spans=(
            "it makes none under A2A_OTEL_PLUGIN_ENABLED=false. If you give it plugins of your own, "
            "add a2a.plugins.otel.OpenTelemetryPlugin() to them"
        ),
    ),
    Framework(
        "The OpenAI SDK",
        "openai",
        "openai",
        instrumentors=(
            "openinference.instrumentation.openai:OpenAIInstrumentor",
            "opentelemetry.instrumentation.openai:OpenAIInstrumentor",
            "opentelemetry.instrumentation.openai_v2:OpenAIInstrumentor",
            "opentelemetry.instrumentation.genai.openai:OpenAIInstrumentor",
        ),
        install="openinference-instrumentation-openai",
        role="models",
        mlflow="openai",
    ),
    Framework(
        "The Anthropic SDK",
        "anthropic",
        "anthropic",
        instrumentors=(
            "openinference.instrumentation.anthropic:AnthropicInstrumentor",
            "opentelemetry.instrumentation.anthropic:AnthropicInstrumentor",
            "opentelemetry.instrumentation.genai.anthropic:AnthropicInstrumentor",
        ),
        install="openinference-instrumentation-anthropic",
        role="models",
        mlflow="anthropic",
    ),
    Framework(
        "MCP",
        "mcp",
        "mcp.client.session",
        packages=("mcp",),
        instrumentors=("opentelemetry.instrumentation.mcp:McpInstrumentor",),
        needs_instrumentor=_mcp_is_untraced,
        role="protocol",
        no_spans=(
            "a tool call is a step only inside an agent or otel_handoff.run(), "
            "and before mcp 2 it has a span only with opentelemetry-instrumentation-mcp"
        ),
        no_content="the spans of mcp 2 hold none; decorate the server's tools with @otel_handoff.tool to check them",
    ),
)
