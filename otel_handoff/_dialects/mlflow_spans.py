"""The spans of MLflow Tracing: its decorator and its autologging. The SDK writes each attribute as JSON text."""

from otel_handoff import _names as names
from otel_handoff._dialects.base import Translator
from otel_handoff._dialects.translation import Call, as_object, as_openinference, follows_a_convention, unquoted
from otel_handoff._span import Span

_TYPE = "mlflow.spanType"
_KINDS = {"CHAT_MODEL": "LLM", **dict.fromkeys(("WORKFLOW", "TASK", "PARSER", "UNKNOWN", "NULL"), "CHAIN")}
"""Its other types have the names that OpenInference gives them."""


def translate(span: Span) -> Span | None:
    attributes = span.attributes
    if follows_a_convention(attributes):
        return None
    kind = str(unquoted(attributes[_TYPE])).upper()
    call = Call(
        kind=_KINDS.get(kind, kind),
        input=unquoted(attributes.get("mlflow.spanInputs")),
        output=unquoted(attributes.get("mlflow.spanOutputs")),
        metadata=as_object(attributes.get("metadata")),
        tokens=as_object(attributes.get("mlflow.chat.tokenUsage")).get("total_tokens"),
        more={
            "graph.node.name": span.name if kind == "TASK" else None,
            "gen_ai.tool.definitions": attributes.get("mlflow.chat.tools"),
            "tool.id": unquoted(attributes.get("tool_call_id")),
            names.SESSION_ID: unquoted(attributes.get(names.SESSION_ID, attributes.get("mlflow.trace.session"))),
        },
    )
    return as_openinference(span, call, ("mlflow.", "metadata"))


TRANSLATOR = Translator(name="mlflow", key=_TYPE, translate=translate)
