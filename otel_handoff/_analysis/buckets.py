"""Values sorted into buckets by a key, in memory while they are few and in a temporary file beyond that."""

import contextlib
import pickle
import tempfile
import zlib
from array import array
from collections.abc import Iterator
from typing import IO, Generic, TypeVar

import msgspec

from otel_handoff._errors import UnreadableInput

BUCKETS = 256
MEMORY_BYTES = 16 * 2**20

_PICKLED = 0xC1
"""The one byte that begins no MessagePack."""

_T = TypeVar("_T")
_encode = msgspec.msgpack.Encoder().encode


def bucket_of(key: str) -> int:
    return zlib.crc32(key.encode(errors="replace")) % BUCKETS  # hash() differs between processes


def no_room(reason: str | None) -> UnreadableInput:
    return UnreadableInput(f"input this large needs a temporary file, and none can be written ({reason}); set TMPDIR")


class Packer(Generic[_T]):
    """Values to bytes and back, alone or in lists. Packed lists can be joined end to end."""

    def __init__(self, item: type[_T]) -> None:
        self._one = msgspec.msgpack.Decoder(item).decode
        self._many = msgspec.msgpack.Decoder(list[item]).decode  # type: ignore[valid-type]

    def pack_one(self, value: _T | list[_T]) -> bytes:
        try:
            return _encode(value)
        except (OverflowError, TypeError, UnicodeError):  # a kept payload may hold an integer of any size
            return bytes([_PICKLED]) + pickle.dumps(value)

    def unpack_one(self, packed: bytes) -> _T:
        return pickle.loads(packed[1:]) if packed[0] == _PICKLED else self._one(packed)

    def pack(self, values: list[_T]) -> bytes:
        data = self.pack_one(values)
        return len(data).to_bytes(5) + data

    def unpack(self, packed: bytes) -> Iterator[_T]:
        view = memoryview(packed)
        while view:
            end = 5 + int.from_bytes(view[:5])
            yield from pickle.loads(view[6:end]) if view[5] == _PICKLED else self._many(view[5:end])
            view = view[end:]


class Buckets:
    """Collects packed values by bucket, and gives them back one bucket at a time.

    Past `MEMORY_BYTES` they go to a file. It has no name, so no other process reads it and it ends with this one.
    """

    def __init__(self) -> None:
        self._held: dict[int, bytearray] = {}
        self._held_bytes = 0
        self._places: dict[int, array[int]] = {}
        """Offsets and lengths in the file, in turn."""
        self._file: IO[bytes] | None = None

    def add(self, bucket: int, data: bytes) -> None:
        self._held.setdefault(bucket, bytearray()).extend(data)
        self._held_bytes += len(data)
        if self._held_bytes > MEMORY_BYTES:
            self._spill()

    def _spill(self) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile(prefix="otel-handoff-")  # noqa: SIM115
            for bucket, data in self._held.items():
                self._places.setdefault(bucket, array("Q")).extend((self._file.tell(), len(data)))
                self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise no_room(error.strerror) from None
        self._held.clear()
        self._held_bytes = 0

    def drain(self, *, keep: bool = False) -> Iterator[tuple[int, bytes]]:
        """Each bucket that holds anything, with all that was added to it, in that order. With `keep`, they stay."""
        for bucket in sorted(self._held.keys() | self._places.keys()):
            parts: list[bytes | bytearray] = []
            if self._file:
                places = iter(self._places.get(bucket, ()))
                for offset, length in zip(places, places, strict=True):
                    self._file.seek(offset)
                    parts.append(self._file.read(length))
            packed = b"".join([*parts, self._held.get(bucket, b"")])
            if not keep:
                self._held.pop(bucket, None)
                self._places.pop(bucket, None)
            yield bucket, packed

    def share_left(self) -> float:
        """Of all buckets, those not yet drained."""
        return len(self._held.keys() | self._places.keys()) / BUCKETS

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # it tries the write that failed once more
                self._file.close()
