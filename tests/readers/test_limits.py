"""Input past a limit is refused, in a process that has far less memory than the input would take."""

import gzip
import subprocess
import sys

import pytest

from otel_handoff._errors import UnreadableInput
from otel_handoff._readers import file_blocks, streams
from otel_handoff._readers.read_limits import MAX_DOCUMENT_BYTES, MAX_INFLATION, MAX_NESTING
from tests.readers.helpers import WRITERS, agent_inspect, failed_run, lines, otlp_lines

MEMORY_CAP = 2 * MAX_DOCUMENT_BYTES
CAPPED = f"""
import resource, sys
from otel_handoff._errors import UserError
from otel_handoff._readers.documents import decode
from otel_handoff._readers.reading import Reading

resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        reading = Reading([path])
        for block in reading.blocks():
            reading.account(decode(block)[1])
        reading.finish()
        print("read", reading.read.spans, reading.read.problems[0])
    except UserError as error:
        print(error.exit_code, error)
"""
GOOD = otlp_lines(failed_run())
OPENING = b'{"resourceSpans":['


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and a limit on memory")
def test_refusals_under_a_memory_cap(tmp_path):
    huge = 64 * 2**30
    cases = {
        "endless-line": (OPENING + b'"', huge, "3 ", "larger than 256 MiB"),
        "huge-foreign": (b"words", huge, "4 ", "no known trace format"),
        "huge-message": (WRITERS["protobuf"](failed_run()) + b"\x0a\xff\xff\xff\x7f" * 9, 2**20, "read 5", "cut off"),
        "endless-message": (WRITERS["protobuf"](failed_run()) + b"\x0a\xff\xff\xff\xff\x0f", huge, "3 ", "larger than"),
        "bomb": (gzip.compress(GOOD) + gzip.compress(b" " * 2**23) * 2000, 0, "3 ", f"{MAX_INFLATION} times"),
        "deep": (GOOD + OPENING + b"[" * 2**24, 0, "read 5", f"{MAX_NESTING} levels"),
        "deep-on-every-line": (GOOD + (OPENING + b"\n") * 200_000, 0, "read 5", "line 6"),
        "damage-on-every-line": (GOOD + b'{"a",\n' * 500_000, 0, "read 5", "line 6"),
    }
    for name, (data, size, _, _) in cases.items():
        with (tmp_path / name).open("wb") as file:
            file.write(data)
            file.truncate(size or None)
    done = subprocess.run([sys.executable, "-c", CAPPED, *cases], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for (name, (_, _, start, words)), answer in zip(cases.items(), done.stdout.splitlines(), strict=True):
        assert answer.startswith(start), answer
        assert name in answer
        assert words in answer


def test_a_document_may_be_as_large_as_the_limit_and_a_file_larger(monkeypatch, read_bytes):
    line = WRITERS["jaeger-bare"](failed_run())
    monkeypatch.setattr(file_blocks, "BLOCK_BYTES", 100)
    monkeypatch.setattr(file_blocks, "MAX_DOCUMENT_BYTES", len(line))
    assert len(read_bytes(line * 3)[0]) == 15
    with pytest.raises(UnreadableInput, match="larger than"):
        read_bytes(line + line[:-2] + b" }\n" + line)


def test_traces_that_compress_well_are_no_bomb(monkeypatch, read_bytes):
    monkeypatch.setattr(streams, "INFLATION_GRACE_BYTES", 0)
    assert len(read_bytes(gzip.compress(GOOD * 500))[0]) == 2500


@pytest.mark.parametrize("name", ["jaeger", "console", "phoenix-api", "langfuse", "agent-inspect"])
def test_deep_attributes_are_refused_in_every_format(name, read_bytes):
    deep = []
    for _ in range(MAX_NESTING):
        deep = [deep]
    spans = failed_run()[:1]
    spans[0].attributes = {"deep": deep}
    if name == "agent-inspect":
        data = lines([agent_inspect()[0] | {"metadata": {"deep": deep}}])
    else:
        data = WRITERS[name](spans)
    if name == "jaeger":  # which holds arrays as text
        data = data.replace(b'"[[', b"[[").replace(b']]"', b"]]")
    with pytest.raises(UnreadableInput, match=f"more than {MAX_NESTING} levels"):
        read_bytes(data)
