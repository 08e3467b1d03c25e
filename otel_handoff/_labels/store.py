"""The file that `label` and `judge` write. Each answer is on disk before the next, and a kill damages none."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from otel_handoff._errors import UserError
from otel_handoff._labels.apply import Warn
from otel_handoff._labels.label import Label, id_key
from otel_handoff._labels.label_reader import MAX_LABELS, read_every_row
from otel_handoff._labels.label_writer import SUFFIXES, FileLayout
from otel_handoff._labels.text import MAX_FILE_BYTES


class LabelFile:
    """CSV, JSON or JSON Lines, by the path's suffix. Others' changes to the file are kept, and so are their columns."""

    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = path
        self._warn = warn
        self._suffix = path.suffix.lower()
        if self._suffix not in SUFFIXES:
            raise UserError(f"{path}: the name of a label file must end in .csv, .json or .jsonl")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise UserError(f"{path}: cannot write there; does the folder exist, and is it yours?")
        self.labels: list[Label] = []
        """One for each row, also where two rows disagree."""
        self.version = 0
        """It goes up at every change, whoever made it."""
        self._stamp: tuple[int, int, int] | None = None
        self._layout = FileLayout(self._suffix)
        self._ours = True
        """The file is just as this class would write it, so a rewrite loses no title or note."""
        self.refresh()

    def refresh(self) -> None:
        """Reads the file again if it has changed. Raises UserError, and then keeps the labels that it had."""
        stamp = self._stat()
        if stamp != self._stamp:
            empty = stamp is None or stamp[2] == 0
            labels = [] if empty else read_every_row(self.path)
            layout = FileLayout(self._suffix).fitting(labels)
            self._ours = empty or self.path.read_bytes() == layout.encode(labels)
            self.labels, self._layout, self._stamp = labels, layout, stamp
            self.version += 1

    def save(self, label: Label) -> Label:
        """Stores `label` in place of its author's earlier answer. Raises OSError or UserError, and changes nothing."""
        label = stamped(label)
        self.exchange([label], [label])
        return label

    def exchange(self, old: Sequence[Label], new: Sequence[Label], version: int | None = None) -> None:
        """Puts `new` in place of the rows that share an id and an author with one of `old`.

        With `version`, it raises UserError unless the file is still as it was then.
        """
        with _folder_lock(self.path.resolve().parent):
            self.refresh()
            if version not in (None, self.version):
                raise UserError(f"{self.path} has just been changed by another program. Try again.")
            labels, added = _exchanged(self.labels, old, new)
            layout = self._layout.fitting(new)
            addition = layout.encode(new, header=False)
            if len(labels) > MAX_LABELS or (self._stamp[2] if self._stamp else 0) + len(addition) > MAX_FILE_BYTES:
                raise UserError(f"{self.path} is full; go on in another file, with --out")
            if self._ours and self.labels and added and layout == self._layout and self._suffix != ".json":
                self._append(addition)
            else:
                self._rewrite(layout.encode(labels))
            self.labels, self._layout, self._stamp = labels, layout, self._stat()
            self.version += 1

    def _stat(self) -> tuple[int, int, int] | None:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size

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

    def _rewrite(self, data: bytes) -> None:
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
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        self._ours = True


def stamped(label: Label) -> Label:
    return replace(label, time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))


def _exchanged(labels: list[Label], old: Sequence[Label], new: Sequence[Label]) -> tuple[list[Label], bool]:
    """The rows after an exchange, and whether it only adds some. The user's own cells stay with their run."""
    keys = {(id_key(label.trace), label.author) for label in old}
    places = [place for place, label in enumerate(labels) if (id_key(label.trace), label.author) in keys]
    if not places:
        return [*labels, *new], True
    gone = labels[places[0]]
    own = {heading: cell for place in reversed(places) for heading, cell in labels[place].own.items() if cell != ""}
    if own:
        first, *others = new or [Label(trace=gone.trace, result="unlabelled", source=gone.source)]
        new = [replace(first, own=first.own | own), *others]
    kept = [label for place, label in enumerate(labels) if place not in places]
    place = len(kept) if gone.source == "judge" else places[0]  # Of several judges, the last row stands.
    return [*kept[:place], *new, *kept[place:]], False


def one_line(text: str, limit: int) -> str:
    """Free text as a cell that reads back the same."""
    printable = "".join(char if char.isprintable() or char in "\u200c\u200d" else " " for char in text[:limit])
    return " ".join(printable.split())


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
