"""Cuts a stack trace down to its frames. Messages go, and so do source lines, which often spell a message out."""

import re

MAX_LINES = 200
_MAX_LINE_LENGTH = 1000

_HEADER = "Traceback (most recent call last):"
_CHAINS = (
    "The above exception was the direct cause of the following exception:",
    "During handling of the above exception, another exception occurred:",
)
_GROUP_MARGIN = re.compile(r"^ +[|+] ")
_PYTHON_FRAME = re.compile(r'  File "[^"]+", line \d+, in [\w.<>]+')
_PYTHON_CLASS = re.compile(r"((?:[\w<>]+\.)*_?[A-Z]\w*)(?::|$)", re.ASCII)
_OTHER_FRAME = re.compile(
    r"""\s+at[ ](?:
        (?:async[ ]|new[ ])? (?:[\w$.<>\#]+[ ](?:\[as[ ][\w$]+\][ ])?\()? (?!data:)[^\s()?]+:\d+:\d+\)?  # JavaScript
      | [\w$./<>]+ \( \w+\.(?:java|kt|scala):\d+ \)                                                     # The JVM
      | [\w.`<>+|\[\]]+ \( [\w ,.`&\[\]]* \) [ ]in[ ] \S+:line[ ]\d+                                     # .NET
    )""",
    re.VERBOSE,
)


def frames_of(stack_trace: str, message: str = "") -> str:
    """The frames, and in Python the class of each chained exception. Empty if the format is not a known one."""
    if "\n" in message:  # It may quote another program's stack trace.
        stack_trace = stack_trace.replace(message, "")
    kept: list[str] = []
    in_traceback, has_margins = False, " | " in stack_trace or " + " in stack_trace
    for whole in stack_trace.splitlines():
        line = _GROUP_MARGIN.sub("", whole[:_MAX_LINE_LENGTH]) if has_margins else whole[:_MAX_LINE_LENGTH]
        if in_traceback and line.startswith(" "):
            if _PYTHON_FRAME.fullmatch(line):
                kept.append(line)
        elif whole.endswith(_HEADER):
            in_traceback = True
            kept.append(_HEADER)
        elif in_traceback:
            in_traceback = False
            if kept[-1] != _HEADER and (raised := _PYTHON_CLASS.match(line)):
                kept.append(raised[1])
        elif line in _CHAINS:
            kept.append(f"\n{line}\n")
        elif frame := _OTHER_FRAME.fullmatch(line.removesuffix(" {")):  # Node opens an error's properties there.
            kept.append(frame[0])
    # Python lists the innermost frame last, and the others list it first.
    return "\n".join(kept[-MAX_LINES:] if _HEADER in kept else kept[:MAX_LINES])
