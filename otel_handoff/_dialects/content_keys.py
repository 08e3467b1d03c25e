"""Which attributes hold content and which never do, by convention or vendor. A framework's are in its dialect.

A namespace that holds any content is listed whole under `content`, and its harmless keys under `safe`. So an attribute
that a vendor adds there later is dropped until somebody lists it.
"""

from typing import NamedTuple


class Keys(NamedTuple):
    content: tuple[str, ...] = ()
    """Prefixes of the attributes that hold content."""
    safe: str = ""
    """A verbose regular expression for whole keys that hold only names, ids and numbers. An allow-list keeps these."""
    metadata: tuple[str, ...] = ()
    """Attributes that hold the app's own metadata: as one JSON object, or an entry each under `KEY.NAME`."""
    free_form: tuple[str, ...] = ()
    """A span with one of these may hold arguments under their own names, so it keeps only what is safe."""


KEYS = {
    "OpenTelemetry": Keys(
        content=("exception.", "error.message", "error.stack", "otel.status_description"),
        safe=r"""
            (error|exception)\.type | exception\.escaped | (session|conversation)\.id | finish_reason
          | http\.(route | (request\.)?method | (response\.)?status_code) | server\.(address|port) | url\.scheme
          | rpc\.(system(\.name)? | service | method | (grpc\.|response\.)?status_code) | jsonrpc\.request\.id
          | db\.(system(\.name)? | operation(\.name)?) | messaging\.(system | operation(\.(name|type))?)
          | code\.(function(\.name)? | namespace | file\.?path | lineno | line\.number) | thread\.id
          | sampling\.probability | _sample_rate | sampler\.(type|param) | tailsampling\.(composite_)?policy
          | otel\.(scope|library)\.(name|version)
          | service\.(name | namespace | version | instance\.id) | deployment\.environment(\.name)?
          | telemetry\.(sdk|distro)\.(name|language|version) | process\.pid | (host|container)\.(name|id)
          | cloud\.(provider|platform|region|availability_zone) | k8s\.\w+\.(name|uid) | faas\.(name|version)
        """,
    ),
    "GenAI": Keys(
        content=("gen_ai.", "mcp.request.", "mcp.response.", "mcp.session.init_options"),
        safe=r"""
            gen_ai\.(
                operation\.name | system | provider\.name | conversation\.id | output\.type | event\.(start|end)_time
              | agent\.(name|id|version|call\.id) | workflow\.(name|nodes|edges|nested)
              | task\.(name|id|parent\.id|status)
              | tool\.(name|type|status|call\.id) | usage\..* | (agent\.)?handoff\.(from_agent|to_agent|\w+\.name)
              | transfer\.(mode|target\.(name|type)) | evaluation\.(name|score\.(label|value))
              | prompt\.(name|version)
              | request\.(model|temperature|top_[pk]|max_tokens|seed|stream)
              | response\.(id|model|finish_reasons?|stop_reason) )
          | mcp\.(method\.name | protocol\.version | (request|session)\.id)
        """,
    ),
    "OpenInference": Keys(
        content=(
            *("input.", "output.", "llm.", "tool.", "tool_call.", "agent.", "message", "prompt.", "completion."),
            *("retrieval.", "embedding.", "document.", "reranker.", "audio.", "image.", "video."),
            *("evaluation.", "evaluations", "session.evaluations", "trace.evaluations"),
            *("annotation.", "annotations", "session.annotations", "trace.annotations"),
        ),
        safe=r"""
            openinference\.(span\.kind | project\.name) | graph\.node\.(id|name|parent_id) | (tool|agent)\.(name|id)
          | llm\.(token_count\..* | cost\..* | ((request|response)\.)?model_name | provider | system | finish_reason
              | request\.type | prompt_template\.version)
          | (in|out)put\.mime_type | prompt\.(id|vendor) | (embedding|reranker)\.model_name
          | ((session|trace)\.)?(evaluation|annotation)s\.\d+\.(evaluation|annotation)\.(name|score|label)
        """,
        metadata=("metadata",),
    ),
    "OpenLLMetry": Keys(
        content=(
            *("traceloop.", "openai.agent.", "pinecone.query.", "db.query.embeddings", "db.query.result"),
            *("db.search.", "db.chroma.", "db.lancedb.", "db.marqo.", "db.milvus.", "db.weaviate."),
        ),
        safe=r"""
            traceloop\.(span\.kind | workflow\.name | entity\.(name|path|version) | correlation\.id
              | prompt\.(key|version|version_name|version_hash))
          | db\.(chroma|milvus)\.[\w.]+(_count|\.collection_name|\.limit|\.n_results) | pinecone\.query\.top_k
        """,
        metadata=("traceloop.association.properties",),
    ),
    "Langfuse": Keys(
        content=("langfuse.",),
        safe=r"""
            langfuse\.(environment | release | version | session\.id | trace\.name | internal\.(as_root|is_app_root)
              | observation\.(type | level | model\.name | prompt\.(name|version) | (usage|cost)_details))
        """,
        metadata=("langfuse.trace.metadata", "langfuse.observation.metadata"),
    ),
    "LangSmith": Keys(
        content=("langsmith.",),
        safe=r"""
            langsmith\.(span\.(kind|id|parent_id|dotted_order) | trace\.(id|name|session_id|session_name) | root_span)
        """,
        metadata=("langsmith.metadata",),
    ),
    "MLflow": Keys(
        content=("mlflow.",),
        safe=r"""
            mlflow\.(span(Type|FunctionName|LogLevel|StartTimeNs) | trace(RequestId|Name) | (experiment|model)Id
              | llm\.(model|provider|cost) | chat\.tokenUsage | message\.format | trace\.session)
        """,
        metadata=("mlflow.traceTag",),
        free_form=("mlflow.spanType", "mlflow.traceRequestId"),
    ),
    "Logfire": Keys(
        content=("logfire.", "request_data", "response_data", "fastapi.arguments."),
        safe=r"logfire\.(span_type | level_num | pending_parent_id | sample_rate)",
        free_form=("logfire.msg_template",),
    ),
}
