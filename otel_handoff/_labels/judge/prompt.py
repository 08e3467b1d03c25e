"""The judge's instructions: a text file that a team can replace."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from otel_handoff._config.schema import Config
from otel_handoff._errors import UserError
from otel_handoff._labels.text import read_text

DEFAULT_PROMPT = Path(__file__).with_name("prompt.txt")
MAX_PROMPT_CHARS = 100_000


class Prompt(NamedTuple):
    text: str
    version: str
    hash: str
    """Of the text as it is sent, so a changed state description counts as a changed prompt."""


def load_prompt(path: Path | None, config: Config) -> Prompt:
    path = path or DEFAULT_PROMPT
    first, _, body = "\n".join(read_text(path, "prompt").strip().splitlines()).partition("\n")
    version = re.fullmatch(r"version\s*[:=]\s*(\S.{0,39}?)\s*", first, re.IGNORECASE)
    if not version or not body.strip():
        raise UserError(f"{path}: a prompt is a first line such as 'version: 2', then the instructions")
    if len(body) > MAX_PROMPT_CHARS:
        raise UserError(f"{path}: a prompt may be at most {MAX_PROMPT_CHARS:,} characters")
    states = [
        f"- {name}: {state.description}" if state.description else f"- {name}"
        for name, state in config.states.items()
        if not state.ignore
    ]
    text = body.strip().replace("$states", "\n".join(states) or "(No descriptions: go by the names in the run.)")
    return Prompt(text, version[1], f"sha256:{hashlib.sha256(text.encode()).hexdigest()[:12]}")
