"""Before Python 3.11.5, a possessive group keeps what its last, failed round had read (CPython gh-100061).

Debian 12 has such a Python. An atomic group gives that text back, so write `(?>a|b)*+` and never `(?:a|b)*+`.
"""

import importlib
import pkgutil
import re
from re import _constants, _parser

import otel_handoff

READ_USERS_TEXT = {"_config", "_labels", "_payloads", "_readers", "_reports"}


def unsafe(node):
    if isinstance(node, tuple) and node and node[0] is _constants.POSSESSIVE_REPEAT:
        body = node[1][2]
        one_character = body.getwidth() == (1, 1) and body[0][0].name in {"ANY", "IN", "LITERAL", "NOT_LITERAL"}
        if len(body) > 1 or not (one_character or body[0][0] is _constants.ATOMIC_GROUP):
            return True
    return isinstance(node, tuple | list | _parser.SubPattern) and any(map(unsafe, node))


def test_the_check_tells_the_two_forms_apart():
    assert unsafe(_parser.parse("x|(y(?:ab|c)*+)"))
    assert not unsafe(_parser.parse(r"x|(y(?>ab|c)*+)\w++"))


def test_every_possessive_group_is_atomic():
    names = [module.name for module in pkgutil.walk_packages(otel_handoff.__path__, "otel_handoff.")]
    modules = [importlib.import_module(name) for name in names if name.split(".")[1] in READ_USERS_TEXT]
    patterns = {value for module in modules for value in vars(module).values() if isinstance(value, re.Pattern)}
    assert len(patterns) > 20
    assert [each.pattern for each in patterns if unsafe(_parser.parse(each.pattern, each.flags))] == []
