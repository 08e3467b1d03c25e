"""Tells prose from code, quotations and tracebacks, where a stringified object is shown on purpose."""

import re
from bisect import bisect_right
from typing import Final

WINDOW: Final = 600
"""How far, in characters, a quotation mark may stand from what it quotes."""

_BLOCKS = re.compile(
    r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|<code[ >].*?(?:</code>|\Z)|<pre[ >].*?(?:</pre>|\Z)"
    r"|Traceback \(most recent call last\).*?(?:\n(?=\S)(?!File |Cell )[^\n]*+|\Z)",
    re.DOTALL,
)
_STACK_FRAME = re.compile(r"\n[ \t]{1,16}+at [^\n]{1,300}:\d+\)?(?:\n|\Z)")
_QUOTED = re.compile(
    r"""``.*?``|`[^`]*+`|(?<![0-9])"[^"]*+"|“[^“”]*+”|„[^„“”]*+[“”]|‘[^‘’]*+’|«[^«»]*+»|「[^「」]*+」|『[^『』]*+』"""
    r"""|(?<![A-Za-z0-9])[bfr]?'(?>[^'\n]++|(?<=\w)'(?=\w))*+'(?![A-Za-z0-9])"""
)
_CODE_BEFORE = re.compile(
    r"""\A\s*+(?:>>>\ |>\ |\$\ |//|return\ |assert\ |(?:const|let|var)\ \w++\ =|[a-z_][\w.\[\]'"]*+\ [-+:]?=\ )
      | (?:Error|Exception|Warning)\(
      | [a-z_]\((?:\w{1,64}+=)?\[?\Z
      | \ ===?\ \Z""",
    re.VERBOSE,
)


class Prose:
    """One text. It is read once, and each question about a place in it then takes bounded time."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._edges = [edge for block in _BLOCKS.finditer(text) for edge in block.span()]
        self._is_stack_trace = _STACK_FRAME.search(text) is not None
        self._flush_left = not text.lstrip("\r\n").startswith((" ", "\t"))

    def holds(self, start: int, end: int) -> bool:
        """Whether `text[start:end]` stands in plain prose."""
        if self._is_stack_trace or bisect_right(self._edges, start) % 2:
            return False
        before = self._text[max(0, start - WINDOW) : start].replace("\r\n", "\n")
        _, gap, before = before.rpartition("\n\n")
        after = self._text[end : end + WINDOW].replace("\r\n", "\n").partition("\n\n")[0]
        # Markdown's indented code. A triple-quoted template is indented too, but from its first line on.
        if gap and self._flush_left and before.startswith(("    ", "\t")):
            return False
        if before.startswith(">>> ") or "\n>>> " in before or _CODE_BEFORE.search(before.rpartition("\n")[2]):
            return False
        return not any(quote.start() < len(before) < quote.end() for quote in _QUOTED.finditer(f"{before}\0{after}"))
