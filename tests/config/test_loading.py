import json
import logging

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otel_handoff._config import ENVIRONMENT, Config, digest_key, load_config
from otel_handoff._errors import UserError
from tests.payloads.capped import run_capped

EXAMPLE = """\
[states."troubleshoot/knowledge"]      # the order of the states is the order of the matrix
match = ["retrieve*", "kb_search"]
next = ["troubleshoot/reasoning"]

[states.writer]
description = "Écrit."
accepts = { type = "object", properties = { fact = { type = "string" } } }

[states.send_invite]
side_effect = true
requires = ["confirm"]
max_attempts = 3

[workstreams]
"Routing calibration" = ["chitchat -> supervisor/routing", "chitchat -> chitchat"]
"""


@pytest.fixture(autouse=True)
def clean_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ENVIRONMENT:
        monkeypatch.delenv(name, raising=False)


def load(content, name="otel-handoff.toml"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return load_config(name)


def test_the_example(caplog):
    config = load(EXAMPLE)
    assert list(config.states) == ["troubleshoot/knowledge", "writer", "send_invite"]
    assert config.states["writer"].accepts["properties"] == {"fact": {"type": "string"}}
    assert config.for_engine().states["send_invite"].requires == ("confirm",)
    assert config.workstreams["Routing calibration"][1] == "chitchat -> chitchat"
    assert caplog.records == []


def test_where_it_is_found(monkeypatch):
    assert load_config() == Config()
    load("loops.repeats = 4")
    assert load_config().loops.repeats == 4
    load("loops.repeats = 7", "other.toml")
    monkeypatch.setenv("OTEL_HANDOFF_CONFIG", "other.toml")
    assert load_config().loops.repeats == 7
    assert load_config({"loops": {"repeats": 6}}).loops.repeats == 6
    monkeypatch.setenv("OTEL_HANDOFF_CONFIG", "gone.toml")
    with pytest.raises(UserError, match=r"^gone\.toml \(from OTEL_HANDOFF_CONFIG\): no such file$"):
        load_config()
    with pytest.raises(UserError, match="it is a folder"):
        load_config(".")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\xa0\xa0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_however_it_was_saved(encoding, newline):
    assert load(EXAMPLE.replace("\n", newline).encode(encoding)) == load(EXAMPLE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[state.a]", "unknown key state; the nearest known one is states"),
        ("[states.a]\nsideEffect = true", "unknown key states.a.sideEffect; the nearest known one is side_effect"),
        ('[states."a/b"]\nnxt = []', 'unknown key states."a/b".nxt; the nearest known one is next'),
        ("[limits]\ngrace = 1", "the nearest known one is grace_seconds"),
        ("[states.a]\ncounters = false", "it belongs at the top, before any [table]"),
        ("grace_seconds = 1", "it belongs under [limits]"),
        ("[rules]\nallow_list = true", "rules.allow_list is no rule; it belongs at the top"),
        ("[[spans]]\nkind = 'agent'", "must be a table, as in [spans.NAME]"),
        ("keep_attributes = 'tenant, plan'", 'holds "tenant, plan" as one name'),
        ("[states.a.b]", "If a.b is a state's name, put it in quotes"),
        ("[states.a/b]", "put a name with a space or a slash in quotes"),
        ('states = ["a"]', "states must be a table, as in [states.NAME], not a list"),
        ('[states.""]', "states has a name that is empty"),
        ('[states.a]\nside_effect = "yes"', 'states.a.side_effect must be true or false, not the text "yes"'),
        ("[states.a]\nside_effect = True", "(at line 2, column 15); write true and false in lower case"),
        ("[states.a]\nnext = [“b”]", "use straight quotation marks"),
        ("[states.a]\nnext = [b]", "put text in quotes"),
        ("[states.a]\nnext = [1]", "states.a.next must be a list of names in quotes"),
        ("[states.a]\nmax_attempts = 0", "must be a whole number from 1 up, not 0"),
        ('[states.a]\non_violation = "error"', 'must be one of "fault", "raise", "warn"'),
        ("limits.max_run_seconds = inf", "must be a number above 0 up to 31,536,000, not inf"),
        ("limits.grace_seconds = nan", "not nan"),
        ('[workstreams]\nA = ["a to b"]', "workstreams.A: 'a to b' is not a pair"),
        ('[workstreams]\nA = ["a -> b -> c"]', "is not a pair"),
        ('[handoffs."a -> b"]', 'handoffs."a -> b" needs the key accepts'),
        ('handoffs."a->b".accepts = {}\nhandoffs."a → b".accepts = {}', 'handoffs has "a -> b" twice'),
        ('states.a.accepts = { type = "text" }', "states.a.accepts: not a valid JSON Schema: at type"),
        ("states.a.accepts = 1", "expected a JSON Schema or the path of a file"),
        ('states.a.returns = "a.json"', 'states.a.returns: schema file "a.json": no such file'),
        ('states.a.returns = "otel-handoff.toml"', "not valid JSON: Expecting value: line 1"),
        ('states.a.accepts = "https://example.invalid/a.json"', "never fetched"),
        ('states.a.match = ["x"]\nstates.b.match = ["x"]', '"x" is in the match of both "a" and "b"'),
        ('states.a.requires = ["a"]', "names the state itself"),
        ('states.a.requires = ["b"]\nstates.b.ignore = true', 'names "b", which is ignored'),
        ('"\\u001b[2J" = 1', 'unknown key "\\u001b[2J"'),
        ("\n# é".encode("cp1252"), "line 2 is not UTF-8 text"),
    ],
)
def test_a_mistake_is_named(content, message):
    with pytest.raises(UserError) as caught:
        load(content)
    assert str(caught.value).startswith("otel-handoff.toml: ")
    assert message in str(caught.value)
    assert str(caught.value).isprintable()


def test_a_schema_file_lies_beside_the_config(tmp_path):
    schema = {"enum": ["a", None]}
    (tmp_path / "conf/schemas").mkdir(parents=True)
    (tmp_path / "conf/schemas/a.json").write_text(json.dumps(schema), encoding="utf-16")
    config = load(f"states.a.accepts = 'schemas\\a.json'\nstates.a.returns = '{json.dumps(schema)}'", "conf/my.toml")
    assert config.states["a"].accepts == config.states["a"].returns == schema


def test_names_are_spelt_as_the_engine_will():
    config = load(
        'states.kb.match = "retrieve*"\nstates.a.next = ["retrieve_docs", " b "]\n'
        'workstreams.A = ["a→retrieve_docs", "a --> kb"]\nhandoffs."(start)->a".accepts = {}'
    )
    assert config.states["a"].next == ("kb", "b")
    assert config.workstreams == {"A": ("a -> kb",)}
    assert list(config.handoffs) == ["(start) -> a"]


def test_a_name_that_looks_misspelt_gets_a_warning(caplog):
    with caplog.at_level(logging.WARNING):
        config = load('[states.confirm]\n[states.send]\nrequires = ["confrim", "sign_in"]')
    assert config.states["send"].requires == ("confrim", "sign_in")
    (message,) = caplog.messages
    assert 'states.send.requires names "confrim", which has no table. Did you mean "confirm"?' in message


@pytest.mark.parametrize("name", [name for name, variable in ENVIRONMENT.items() if variable.key])
def test_the_environment_overrides_the_file(name, monkeypatch):
    key = ENVIRONMENT[name].key
    for in_file, text, expected in [("true", "False", False), ("false", " 1", True), ("true", "", True)]:
        monkeypatch.setenv(name, text)
        assert getattr(load(f"{key} = {in_file}"), key) is expected
    monkeypatch.setenv(name, "maybe")
    with pytest.raises(UserError, match=f"{name} must be true or false"):
        load_config({})


def test_the_digest_key(monkeypatch):
    assert digest_key() is None
    monkeypatch.setenv("OTEL_HANDOFF_DIGEST_KEY", "secret\n")
    assert digest_key() == b"secret"


def test_a_file_past_a_limit_is_refused(tmp_path):
    contents = {
        "a = " + "[" * 500_000: "nested deeper",
        "a = " + "{a=" * 300_000: "nested deeper",
        "a" + ".a" * 400_000 + " = 1": "nested deeper",
        "states.a.accepts = " + "{not=" * 100 + "{}" + "}" * 100: "deeper than 64",
        "states.a.accepts = '" + '{"not":' * 100_000 + "'": "deeper than 64",
        "".join(f"[states.s{n}]\n" for n in range(2001)): "more than 2,000 states",
        "": "larger than 1,048,576 bytes",
    }
    paths = [tmp_path / f"{n}.toml" for n in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content)
    with paths[-1].open("wb") as file:
        file.truncate(2**32)
    code = """
import sys
from otel_handoff._config import load_config
for path in sys.argv[1:]:
    try: load_config(path)
    except ValueError as error: print(error)
"""
    for line, message in zip(run_capped(code, *paths), contents.values(), strict=True):
        assert message in line


fuzz = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
words = st.sampled_from([*Config.__struct_fields__, "a", "a -> b", "accepts", "next", "match", "type", "", "\0", "~x"])
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | words
data = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=5)


def loads_or_explains(action):
    try:
        return isinstance(action(), Config)
    except UserError as error:
        return "\n" not in str(error)


@fuzz
@given(st.sampled_from(["states", "handoffs", "workstreams", "limits"]), words, words, data)
def test_any_data_loads_or_is_explained(table, name, key, value):
    assert loads_or_explains(lambda: load_config({table: {name: {key: value}}}))
    assert loads_or_explains(lambda: load_config({table: {name: value}}))


@fuzz
@given(st.integers(0, len(EXAMPLE)), st.integers(0, 20), st.binary(max_size=4))
def test_any_damaged_file_loads_or_is_explained(start, length, patch):
    content = EXAMPLE.encode()
    assert loads_or_explains(lambda: load(content[:start] + patch + content[start + length :]))
