"""The JSON Schema of a settings file admits what the core does, as a real validator judges it."""

import json
import re
import tarfile
import zipfile
from importlib import resources

import pytest
from jsonschema import Draft7Validator
from support.builds import REPOSITORY, package
from toolhaft import SetupError, Toolkit

TEXT = resources.files("toolhaft").joinpath("settings.schema.json").read_text()
SCHEMA = json.loads(TEXT)
VALIDATOR = Draft7Validator(SCHEMA)

NUMBERS = [-1, 0, 0.5, 1, 99, 100, 1023, 1024, 65535, 65536]
STRINGS = ["word", "8080", "::1", "defer", "off", "landlock", "ask", "http", "local", "sse"]
LISTS = [[], ["word"], ["shell"], ["*"], [1], [[]]]
TABLES = [{}, {"word": "word"}, {"word": 1}, {"word": {}}, {"address": "word"}]
VALUES = [None, True, False, *NUMBERS, *STRINGS, *LISTS, *TABLES]

# The core also reads what these keys' strings say, such as whether an address is a loopback one.
READ_BY_THE_CORE = {"host", "address", "namespace", "task_queue", "taskQueue"}
# What a key needs beside it.
NEEDED = {"temporal": {"address": "word"}, "tls": {"cert": "word", "key": "word"}}


@pytest.fixture
def refusal(tmp_path):
    """Says why the core refuses a file, or gives None. It makes no kit, and so starts no server."""

    def read(text, suffix="json"):
        file = tmp_path / f"settings.{suffix}"
        file.write_text(text)
        with pytest.raises(SetupError) as error:
            Toolkit(config=file, mistake_after_the_file=0)
        return None if "`mistake_after_the_file` is not a known key" in str(error.value) else str(error.value)

    return read


def paths(schema, path=()):
    """The path of each key. `a` stands for a name of the user's choosing."""
    for key, inner in schema.get("properties", {}).items():
        yield (*path, key)
        yield from paths(inner, (*path, key))
    for choice in schema.get("anyOf", ()):
        yield from paths(choice, path)
    if isinstance(entry := schema.get("additionalProperties"), dict):
        yield from paths(entry, (*path, "a"))


def settings_with(path, value):
    for at in reversed(range(len(path))):
        value = NEEDED.get(path[at - 1] if at else "", {}) | {path[at]: value}
    return value


def test_the_schema_is_valid_and_describes_every_key_that_it_offers():
    Draft7Validator.check_schema(SCHEMA)
    tables = []
    json.loads(TEXT, object_hook=lambda one: tables.append(one.get("properties", {})) or one)
    keys = [(key, one) for table in tables for key, one in table.items()]
    assert len(keys) > 100
    assert [key for key, one in keys if not one.get("description") and not one.get("doNotSuggest")] == []


def test_the_schema_and_the_core_agree_on_values_of_every_key(refusal):
    differences = []
    for path in paths(SCHEMA):
        for value in VALUES:
            settings = settings_with(path, value)
            is_valid, problem = VALIDATOR.is_valid(settings), refusal(json.dumps(settings))
            if is_valid == (problem is None):
                continue
            is_about_text = path[-1] in READ_BY_THE_CORE and isinstance(value, str)
            if not (is_valid and (is_about_text or "needs both `cert` and `key`" in problem)):
                differences.append((settings, problem))
    assert differences == []


def test_the_schema_has_every_key_that_the_core_knows():
    """The core's own list, with its aliases, is the snapshot of its surface."""
    snapshot = (REPOSITORY / "tests/surface/snapshots/settings.txt").read_text()
    # A choice that was added later is on a line of its own.
    lines = snapshot.replace("\n    + ", " ").splitlines()
    assert len(lines) > 100
    for line in lines:
        key, _, choices = line.partition(": ")
        path = key.replace("*", "a").split(".")
        values = [[one] if key == "toolsets" else one for one in choices.split(" | ")] if choices else VALUES
        verdicts = [VALIDATOR.is_valid(settings_with(path, value)) for value in values]
        assert all(verdicts) if choices else any(verdicts), line


def test_both_refuse_a_misspelt_key_in_every_table(refusal):
    for table in {path[:-1] for path in paths(SCHEMA)}:
        settings = settings_with((*table, "unheard_of"), 1)
        assert not VALIDATOR.is_valid(settings), table
        assert "unheard_of` is not a known key" in refusal(json.dumps(settings))


def files_in_the_docs():
    """The blocks that start with one of our keys. Others are such as a tool's arguments, or a package's manifest."""
    for page in sorted([REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]):
        for language, text in re.findall(r"^```(json|toml)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL):
            first_key = re.search(r"^[^#\w$]*([\w$]+)", text, re.MULTILINE)[1]
            if first_key in SCHEMA["properties"] and first_key != "name":
                yield page.name, language, text


def test_both_take_the_files_in_the_docs(refusal):
    tomllib = pytest.importorskip("tomllib")
    files = list(files_in_the_docs())
    assert {page for page, _, _ in files} >= {"mcp.md", "mounting.md", "settings.md", "temporal.md"}
    for page, language, text in files:
        VALIDATOR.validate(tomllib.loads(text) if language == "toml" else json.loads(text))
        assert refusal(text, language) is None, page


def test_settings_may_name_their_schema(root):
    settings = {"$schema": "./settings.schema.json", "toolsets": ["files"], "allowlist": ["read"], "roots": [str(root)]}
    file = root / "toolhaft.json"
    file.write_text(json.dumps(settings))
    for kit in Toolkit(config=file), Toolkit(**settings):
        with kit:
            assert [tool["name"] for tool in kit.definitions()] == ["read"]


def test_both_packages_ship_the_schema():
    with zipfile.ZipFile(package("*.whl")) as wheel, tarfile.open(package("*.tgz")) as tarball:
        assert json.loads(wheel.read("toolhaft/settings.schema.json")) == SCHEMA
        assert json.load(tarball.extractfile("package/settings.schema.json")) == SCHEMA
