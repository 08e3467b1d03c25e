"""Stripping, held to what the recorded programs really said: nothing here asks the dialects what content is."""

import json
import re
import traceback

import pytest

from otel_handoff._config import Config
from otel_handoff._dialects.content import StripPolicy, flat_attributes, strip_content
from otel_handoff._dialects.stack_traces import frames_of
from otel_handoff._pipeline import Pipeline
from otel_handoff._span import Event
from tests.dialects.corpus import LABELS, spans_of
from tests.engine.traces import span

# Words of the recordings' prompts, arguments, results and exception messages.
SAID = re.compile(
    r"Everest|Oslo|Lisbon|kim@example|A-17|XY123|charged twice|standup|You are |Refund me|Check the clause|VPN"
    r"|timed out|gateway|API down|no seats|raise |endpoint down|framework prompt|Do review|Contract 4"
)


@pytest.mark.parametrize("folder", sorted({name.partition("/")[0] for name in LABELS}))
def test_nothing_that_was_said_is_left(folder):
    spans = [one for name in LABELS if name.startswith(folder + "/") for one in spans_of(name)]
    assert any(SAID.search(repr(one)) for one in spans) or folder.startswith("mcp-")
    assert [found for one in spans for found in SAID.findall(repr(strip_content(one)))] == []


def test_a_new_attribute_beside_known_content_goes_and_other_attributes_stay():
    attributes = {
        "gen_ai.brand_new": "SECRET",
        "gen_ai.tool.name": "x",
        "http.route": "/chat",
        "messaging.system": "kafka",
    }
    (own,) = span("x", 1, 2, attributes=attributes, events=[Event("user said SECRET", 0, {"body": "SECRET"})])
    stripped = strip_content(own)
    assert "SECRET" not in repr(stripped)
    assert set(stripped.attributes) == {"gen_ai.tool.name", "http.route", "messaging.system"}


def stripped(attributes, policy=None, **more):
    (one,) = span("x", 1, 2, attributes=attributes, **more)
    return strip_content(one, policy or StripPolicy())


# From the constants and the source of the packages named, with the lists' indexes filled in.
VENDORS_CONTENT = {
    "opentelemetry-semantic-conventions 0.67b1": """
        gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt gen_ai.completion
        gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.tool.definitions gen_ai.tool.description
        gen_ai.agent.description gen_ai.evaluation.explanation gen_ai.retrieval.documents gen_ai.retrieval.query.text
        gen_ai.request.stop_sequences exception.message exception.stacktrace error.message""",
    "openinference-semantic-conventions 0.1.48": """
        input.value output.value input.images.0.image.url output.documents.0.document.content llm.function_call
        llm.input_messages.0.message.content llm.output_messages.0.message.contents.0.message_content.text
        llm.prompts.0.prompt.text llm.choices.0.completion.text llm.invocation_parameters llm.tools.0.tool.json_schema
        llm.prompt_template.template llm.prompt_template.variables tool.parameters tool.description metadata
        tool_call.function.arguments retrieval.documents.0.document.content reranker.query audio.transcript video.url
        embedding.embeddings.0.embedding.text prompt.text prompt.url completion.text evaluation.explanation
        evaluations.0.evaluation.explanation evaluations.0.evaluation.metadata annotations.0.annotation.explanation
        trace.evaluations.0.evaluation.explanation session.evaluations.0.evaluation.explanation
        trace.annotations.0.annotation.metadata session.annotations.0.annotation.explanation""",
    "opentelemetry-semantic-conventions-ai 0.5.1": """
        traceloop.entity.input traceloop.entity.output traceloop.prompt.template traceloop.prompt.template_variables
        traceloop.association.properties.email gen_ai.prompt.0.content gen_ai.task.input gen_ai.task.output
        gen_ai.headers gen_ai.user llm.headers llm.request.functions.0.description mcp.request.argument
        mcp.response.value mcp.session.init_options db.query.result.document db.query.embeddings.vector
        db.search.result.entity db.chroma.query.where_document db.marqo.search.query db.milvus.search.filter
        pinecone.query.filter pinecone.query.queries""",
    "langfuse 5.3.0": """
        langfuse.observation.input langfuse.observation.output langfuse.observation.status_message
        langfuse.observation.metadata langfuse.observation.metadata.note langfuse.observation.model.parameters
        langfuse.trace.metadata.note langfuse.experiment.description langfuse.experiment.item.expected_output""",
    "langsmith 0.18.3": """
        langsmith.metadata.note langsmith.request.headers langsmith.attachments gen_ai.request.extra_body
        gen_ai.serialized.doc""",
    "mlflow-tracing 3.18.2": """
        mlflow.spanInputs mlflow.spanOutputs mlflow.traceInputs mlflow.traceOutputs mlflow.chat.tools
        mlflow.chunk.value mlflow.spanDescription mlflow.trace.intermediate_outputs mlflow.traceTag.note""",
    "logfire 6.2.0": """
        logfire.msg logfire.logging_args logfire.scrubbed logfire.feedback.comment exception.logfire.data request_data
        response_data events""",
}


@pytest.mark.parametrize("package", VENDORS_CONTENT)
def test_every_content_attribute_of_a_vendor_goes(package):
    attributes = dict.fromkeys(VENDORS_CONTENT[package].split(), "SECRET")
    left = stripped(attributes, events=[Event("log", 0, attributes), Event("用户说SECRET", 0, {})])
    assert left.attributes == {}
    assert "SECRET" not in repr(left)


@pytest.mark.parametrize("marker", ["logfire.msg_template", "mlflow.spanType"])
def test_arguments_under_their_own_names_go_from_the_spans_of_vendors_that_write_them_so(marker):
    left = stripped({marker: "x", "question": "SECRET", "return": "SECRET", "gen_ai.tool.name": "search"})
    assert "SECRET" not in repr(left)
    assert left.attributes["gen_ai.tool.name"] == "search"


@pytest.mark.parametrize("folder", sorted({name.partition("/")[0] for name in LABELS}))
def test_an_allow_list_keeps_all_that_the_dialects_read(folder):
    pipeline = Pipeline(Config())
    for one in (one for name in LABELS if name.startswith(folder + "/") for one in spans_of(name)):
        assert pipeline.reduce(strip_content(one, StripPolicy(allow_list=True))) == pipeline.reduce(strip_content(one))


METADATA = {"tenant": "acme", "prompt": {"version": 7, "text": "SECRET"}, "email": "SECRET", "thread_id": "t"}
SPELLINGS = [
    {"metadata": json.dumps(METADATA)},
    {"langfuse.observation.metadata": json.dumps(METADATA)},
    *(
        {f"{prefix}.{key}": value for key, value in flat_attributes({"metadata": METADATA}).items()}
        for prefix in ("traceloop.association.properties", "langsmith.metadata", "ai.telemetry.metadata")
    ),
]


@pytest.mark.parametrize("allow_list", [False, True])
@pytest.mark.parametrize("keep", [("tenant", "prompt.version"), ("metadata.tenant", "*.version")])
@pytest.mark.parametrize("attributes", SPELLINGS)
def test_named_entries_of_metadata_survive(attributes, keep, allow_list):
    left = stripped(attributes, StripPolicy(allow_list, keep))
    assert flat_attributes(left.attributes) == {"tenant": "acme", "prompt.version": 7, "thread_id": "t"}


def test_a_plain_attribute_and_an_entry_of_the_same_name_are_both_found():
    attributes = {"tenant": "a", "metadata": '{"tenant": "b"}', "langsmith.metadata": "not JSON"}
    assert flat_attributes(attributes) == {"tenant": "a", "metadata.tenant": "b"}


def raised(error, cause=None):
    try:
        raise error from cause  # SECRET, in a source line
    except BaseException as caught:
        return caught


def test_frames_of_chained_and_grouped_exceptions_stay_without_messages_notes_or_source():
    first = raised(KeyError("SECRET\n  File 'SECRET'\nSECRET: x"))
    first.add_note("SECRET note")
    group = raised(ExceptionGroup("SECRET", [raised(ValueError("SECRET\nSECRET"), first), OSError("SECRET")]))
    frames = frames_of("".join(traceback.format_exception(group)))
    assert "SECRET" not in frames
    assert frames.count("in raised") == 3
    assert re.findall(r"(?m)^\w+$", frames) == ["ExceptionGroup", "KeyError", "ValueError"]
    assert frames_of(frames) == frames


def test_a_stack_trace_that_the_message_quotes_goes_with_it():
    error = raised(ValueError('It said:\nTraceback (most recent call last):\n  File "SECRET.py", line 1, in f\nOops'))
    frames = frames_of("".join(traceback.format_exception(error)), str(error))
    assert "SECRET" not in frames
    assert "in raised" in frames


@pytest.mark.parametrize(
    "frame",
    [
        "    at async Object.execute (file://app/tools.mjs:58:45)",
        "    at node:internal/main:9:1",
        "\tat com.acme.Agent.run(Agent.java:12)",
        "   at Acme.Agent.Run(String task) in /src/Agent.cs:line 12",
    ],
)
def test_frames_of_other_languages_stay(frame):
    assert frames_of(f"Error: SECRET\n    at SECRET Street (10:30:00 sharp)\n{frame}\nCaused by: SECRET") == frame
