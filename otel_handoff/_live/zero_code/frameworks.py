"""What it takes to get spans, and content on them, from each framework."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

from opentelemetry.metrics import NoOpMeterProvider

from otel_handoff._live.zero_code.gate import GatedProvider, nobody_else_listens

GENAI_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_HIDDEN = "unset OPENINFERENCE_HIDE_INPUTS and OPENINFERENCE_HIDE_OUTPUTS, and any TraceConfig that hides them"


class Framework(NamedTuple):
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
    """The package of the first."""
    needs_instrumentor: Callable[[], bool] = lambda: True
    around: Callable[[ExitStack], AbstractContextManager[object]] = nullcontext
    """Entered while an instrumentor is being switched on. What it puts on the stack runs when that is undone."""
    built_in: Callable[[ExitStack], None] | None = None
    """Switches on what the framework brings itself."""
    no_spans: str = ""
    no_content: str = ""
    """What to change if a run shows none."""


def _pydantic_ai(undo: ExitStack) -> None:
    agent = sys.modules["pydantic_ai.agent"].Agent
    if agent._instrument_default is not False:
        return
    settings = sys.modules["pydantic_ai.models.instrumented"].InstrumentationSettings(
        tracer_provider=GatedProvider(), meter_provider=NoOpMeterProvider(), include_binary_content=False
    )
    agent.instrument_all(settings)
    undo.callback(lambda: agent._instrument_default is settings and agent.instrument_all(False))


def _google_adk(undo: ExitStack) -> None:
    """Its spans go to the global provider with or without the package, so they get content only if nobody else listens.

    The environment variable would also switch content on in every other instrumentation and child process.
    """
    module: Any = sys.modules["google.adk.telemetry.context"]
    configured = getattr(module, "_read_content_capturing_mode", None)
    if configured is None:
        return

    def mode() -> Any:
        unasked = GENAI_CONTENT not in os.environ and nobody_else_listens()
        return module.ContentCapturingMode.SPAN_ONLY if unasked else configured()

    module._read_content_capturing_mode = mode
    undo.callback(setattr, module, "_read_content_capturing_mode", configured)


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
        packages=("langchain", "langgraph"),
        instrumentors=(
            "openinference.instrumentation.langchain:LangChainInstrumentor",
            "opentelemetry.instrumentation.langchain:LangchainInstrumentor",
            "opentelemetry.instrumentation.genai.langchain:LangChainInstrumentor",
        ),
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
        built_in=_pydantic_ai,
        no_spans="it makes none for an agent whose `instrument` is False, or after Agent.instrument_all(False)",
        no_content="set include_content=True in its InstrumentationSettings",
    ),
    Framework(
        "Google ADK",
        "google_adk",
        "google.adk.telemetry.context",
        packages=("google.adk",),
        built_in=_google_adk,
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
        no_content=_HIDDEN,
    ),
    Framework(
        "smolagents",
        "smolagents",
        "smolagents",
        instrumentors=("openinference.instrumentation.smolagents:SmolagentsInstrumentor",),
        install="openinference-instrumentation-smolagents",
        no_content=_HIDDEN,
    ),
    Framework(
        "LlamaIndex",
        "llama_index",
        "llama_index.core",
        packages=("llama_index",),
        instrumentors=("openinference.instrumentation.llama_index:LlamaIndexInstrumentor",),
        install="openinference-instrumentation-llama-index",
        no_content=_HIDDEN,
    ),
    Framework(
        "Agno",
        "agno",
        "agno.agent",
        packages=("agno",),
        instrumentors=("openinference.instrumentation.agno:AgnoInstrumentor",),
        install="openinference-instrumentation-agno",
        no_content=_HIDDEN,
    ),
    Framework(
        "MCP",
        "mcp",
        "mcp.client.session",
        packages=("mcp",),
        instrumentors=("opentelemetry.instrumentation.mcp:McpInstrumentor",),
        needs_instrumentor=_mcp_is_untraced,
        no_spans=(
            "a tool call is a step only inside an agent or otel_handoff.run(), "
            "and before mcp 2 it has a span only with opentelemetry-instrumentation-mcp"
        ),
        no_content="the spans of mcp 2 hold none; decorate the server's tools with @otel_handoff.tool to check them",
    ),
)
