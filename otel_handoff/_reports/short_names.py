"""Long names, cut to a width so that those which differ still do."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

from otel_handoff._reports.plain import plain

_CHECKSUM_WIDTH = 7


def shorten(text: str, width: int) -> str:
    """Cuts from the middle, since names often differ only at one end."""
    if cell_len(text) <= width:
        return text
    keep = min(width, len(text)) - 2
    while keep > 1 and cell_len(text[: keep // 2] + text[keep // 2 - keep :]) > width - 2:
        keep -= 1
    return f"{text[: keep // 2]}..{text[keep // 2 - keep :]}"


def with_checksum(name: str, width: int) -> str:
    """For a name whose fellows are not known: if it is cut, a checksum of the whole tells it from them."""
    text = plain(name)
    if 2 * len(text) <= width or cell_len(text) <= width:  # Measuring would fill a cache with run ids.
        return text
    return f"{shorten(text, width - _CHECKSUM_WIDTH)}#{zlib.crc32(text.encode()) & 0xFFFFFF:06x}"


def shorten_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name, made `plain` and short. Those that would look alike keep the part in which they differ."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name in set(names):
        alike[shorten(plain(name), width)].append(name)
    short = {}
    for text, group in alike.items():
        shared = commonprefix([plain(name) for name in group]) if len(group) > 1 else None  # noqa: RUF071 (no paths)
        for name in group:
            short[name] = text if shared is None else _around(plain(name), len(shared), width)
    uses = Counter(short.values())
    return {name: text if uses[text] == 1 else with_checksum(name, width) for name, text in short.items()}


def _around(text: str, place: int, width: int) -> str:
    """The start of `text`, and the part around `place`."""
    if cell_len(text) <= width:
        return text
    head = set_cell_size(text, width // 4).rstrip()
    room = max(0, width - cell_len(head) - 4)
    return f"{head}..{set_cell_size(text[max(len(head), place - room // 3) :], room).rstrip()}.."
