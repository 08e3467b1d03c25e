import errno
import os
import shutil

import pytest

import otel_handoff as oh
from otel_handoff import _names as names
from otel_handoff._live import losses
from otel_handoff._live.trace_directory import TraceDirectory
from tests.live.production.helpers import run_app


def lines_in(folder):
    return [line for path in folder.glob("traces-*.jsonl") for line in path.read_bytes().splitlines(keepends=True)]


def lost():
    return {series.labels[0]: series.value for series in losses.current_store().series(names.LOST) if series.value}


def test_old_files_go_and_other_files_stay(tmp_path):
    (tmp_path / "traces-mine.jsonl").write_text("")
    (tmp_path / "notes.jsonl").write_text("x" * 5000)
    directory = TraceDirectory(tmp_path, max_bytes=800)
    for number in range(100):
        directory.write(b"%049d\n" % number)
    directory.close()

    kept = lines_in(tmp_path)
    assert 400 < len(b"".join(kept)) <= 800
    assert b"%049d\n" % 99 in kept
    assert (tmp_path / "traces-mine.jsonl").exists()
    assert (tmp_path / "notes.jsonl").exists()


@pytest.mark.parametrize("line_bytes", [150, 2000])
def test_the_cap_holds_with_dozens_of_writers(tmp_path, line_bytes):
    cap = 200_000
    writers = [TraceDirectory(tmp_path, cap) for _ in range(48)]
    sizes = []
    for _ in range(2 * cap // line_bytes // len(writers)):
        for writer in writers:
            writer.write(b"x" * (line_bytes - 1) + b"\n")
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    for writer in writers:
        writer.close()
    assert cap / 2 < sizes[-1] <= max(sizes) <= cap


def test_the_cap_holds_with_dozens_of_forked_writers(tmp_path):
    source = """
        from otel_handoff._live.trace_directory import TraceDirectory
        directory = TraceDirectory("traces", 200_000)
        directory.write(b"parent\\n")
        for _ in range(36):
            if not os.fork():
                for _ in range(10):
                    directory.write(b"x" * 1999 + b"\\n")
                    time.sleep(0.01)
                os._exit(0)
        assert [os.wait()[1] for _ in range(36)] == [0] * 36
    """
    run_app(tmp_path, source)
    assert 100_000 < len(b"".join(lines_in(tmp_path / "traces"))) <= 200_000


def test_a_folder_that_is_removed_comes_back(tmp_path):
    directory = TraceDirectory(tmp_path / "a" / "b", 2**20)
    directory.write(b"1\n")
    shutil.rmtree(tmp_path / "a")
    directory.write(b"2\n")
    directory.close()
    assert lines_in(tmp_path / "a" / "b") == [b"2\n"]


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_full_disk_loses_only_what_did_not_fit(no_providers, monkeypatch, tmp_path, caplog, earlier):
    def one_run():
        with oh.run(), oh.step("a"):
            pass
        return oh.flush()

    def fills_up(file, data, write=os.write):
        write(file, data[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    oh.instrument(directory="traces")
    assert all(one_run() for _ in range(earlier))
    with monkeypatch.context() as full:
        full.setattr(os, "write", fills_up)
        assert not one_run()
    assert one_run()

    assert [run.result for run in oh.analyze([tmp_path / "traces"])] == ["ok"] * (earlier + 1)
    assert lost() == {"write_failed": 2}
    assert os.strerror(errno.ENOSPC) in caplog.text


def test_a_burst_larger_than_the_queue_is_all_written(no_providers, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "16")
    oh.instrument(directory="traces")
    for _ in range(300):
        with oh.step("a"):
            pass
    oh.uninstrument()
    assert (len(oh.analyze([tmp_path / "traces"])), lost()) == (300, {})
