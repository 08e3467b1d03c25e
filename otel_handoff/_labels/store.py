"""The file that `label` and `judge` write. Each answer is on disk before the next, and a kill damages none."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from otel_handoff._config.schema import Config
from otel_handoff._errors import UserError
from otel_handoff._labels.apply import Warn
from otel_handoff._labels.columns import FIRST, FORMAT, LAST
from otel_handoff._labels.label import Label, id_key
from otel_handoff._labels.label_reader import MAX_LABELS, read_labels
from otel_handoff._labels.text import MAX_FILE_BYTES
from otel_handoff._reports.spreadsheet import to_csv


class LabelFile:
    """CSV, JSON or JSON Lines, by the path's suffix. Changes that others make to the file meanwhile are kept."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = path
        self._warn = warn
        self._suffix = path.suffix.lower()
        if self._suffix not in (".csv", ".json", ".jsonl"):
            raise UserError(f"{path}: the name of a label file must end in .csv, .json or .jsonl")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise UserError(f"{path}: cannot write there; does the folder exist, and is it yours?")
        self.labels: list[Label] = []
        self._stamp: tuple[int, int, int] | None = None
        self._ours = True
        """The file is just as this class would write it, so a rewrite loses no column, title or note."""
        self._refresh()

    def save(self, label: Label, instead_of: Label | None = None) -> Label:
        """Store `label` in place of its author's earlier answer. Raises OSError or UserError, and changes nothing."""
        label = replace(label, time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
        with self._locked():
            kept = self._without(label, instead_of or label)
            size = self._stamp[2] if self._stamp else 0
            addition = self._encode([label], header=False)
            if len(kept) >= MAX_LABELS or size + len(addition) > MAX_FILE_BYTES:
                raise UserError(f"{self.path} is full; go on in another file, with --out")
            if self._ours and kept and len(kept) == len(self.labels) and self._suffix != ".json":
                self._append(addition)
            else:
                self._rewrite([*kept, label])
            self.labels = [*kept, label]
        return label

    def remove(self, label: Label) -> None:
        with self._locked():
            kept = self._without(label)
            self._rewrite(kept)
            self.labels = kept

    def _without(self, *gone: Label) -> list[Label]:
        keys = {(id_key(label.trace), label.author) for label in gone}
        return [label for label in self.labels if (id_key(label.trace), label.author) not in keys]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with _folder_lock(self.path.resolve().parent):
            self._refresh()
            yield
            self._stamp = self._stat()

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size

    def _refresh(self) -> None:
        stamp = self._stat()
        if stamp != self._stamp:
            empty = stamp is None or stamp[2] == 0
            self.labels = [] if empty else read_labels([self.path], Config())
            self._ours = empty or self.path.read_bytes() == self._encode(self.labels)
            self._stamp = stamp

    def _append(self, data: bytes) -> None:
        with self.path.open("ab", buffering=0) as file:
            size = file.tell()
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    def _rewrite(self, labels: list[Label]) -> None:
        target = self.path.resolve()
        if not self._ours:
            names = (target.with_name(f"{target.name}.{number}.bak") for number in count(1))
            backup = shutil.copy2(target, next(name for name in names if not name.exists()))
            self._warn(f"{self.path} is being rewritten in the standard layout; the file as it was is {backup}")
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                file.write(self._encode(labels))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        self._ours = True

    def _encode(self, labels: list[Label], header: bool = True) -> bytes:
        rows = [_row(label) for label in labels]
        if self._suffix == ".csv":
            # Excel takes CSV for UTF-8 only if it begins with a byte-order mark.
            heading = "\ufeff" + to_csv([_row(Label())]) if header else ""
            return (heading + to_csv(row.values() for row in rows)).encode()
        lines = [json.dumps({name: cell for name, cell in row.items() if cell}) for row in rows]
        if self._suffix == ".json":
            return ("[\n" + ",\n".join(lines) + "\n]\n").encode()
        return "".join(f"{line}\n" for line in lines).encode() or b"[]\n"


def one_line(text: str, limit: int) -> str:
    """Free text as a cell that reads back the same."""
    printable = "".join(char if char.isprintable() or char in "\u200c\u200d" else " " for char in text[:limit])
    return " ".join(printable.split())


def _row(label: Label) -> dict[str, str | int]:
    return {
        "trace": label.trace,
        LAST: label.last_success,
        FIRST: label.first_failure,
        "result": label.result,
        "failure_mode": label.failure_mode,
        "annotation_reason": label.reason,
        "source": label.source,
        "blind": "yes" if label.blind else "",
        "model": label.model,
        "prompt_version": label.prompt_version,
        "prompt_hash": label.prompt_hash,
        "labelled_at": label.time,
        "label_format": FORMAT,
    }


@contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
    """Keeps two commands from rewriting one file at once. The file itself is replaced, so it cannot hold the lock."""
    if os.name != "posix":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
