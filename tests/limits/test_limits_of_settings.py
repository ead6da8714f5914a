"""The limits on the files that settings come from."""

import json
import os

import pytest
from refusals import MIB
from toolhaft import SetupError, Toolkit

LONG_DEFAULT = {
    "inputs": [{"id": "a", "default": "x" * 400_000}],
    "servers": {"a": {"command": "true", "args": ["${input:a}" * 50_000]}},
}
FILES = {
    "a long key": ("a.json", json.dumps({"a" * 800_000: 1}), "is not a known key"),
    "a long choice": ("a.json", json.dumps({"toolsets": ["a" * 800_000]}), "Known: files"),
    "a long host": ("a.json", json.dumps({"sandbox": {"allow_hosts": ["a" * 254]}}), "is not a host"),
    "nested JSON": ("a.json", "[" * 500_000, "recursion"),
    "nested TOML": ("a.toml", "a = " + "[" * 500_000, "recursion"),
    "a default that is used many times": ("a.json", json.dumps(LONG_DEFAULT), f"more than {MIB} bytes"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_settings_file(root, case):
    name, text, said = FILES[case]
    (root / name).write_text(text)
    with pytest.raises(SetupError, match=said) as refused:
        Toolkit(config=root / name)
    assert len(str(refused.value)) < 1500


@pytest.mark.parametrize("size", [MIB + 1, 4096 * MIB])
def test_an_env_file(root, size):
    (root / "env").touch()
    os.truncate(root / "env", size)
    with pytest.raises(SetupError, match=f"`envFile` .* is larger than {MIB} bytes"):
        Toolkit(mcp_servers={"a": {"command": "true", "envFile": root / "env"}})
