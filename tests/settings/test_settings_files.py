"""Settings files and env files, as people type them, are read as meant or refused with the cause."""

import json
import sys

import pytest
from support.files import put
from toolhaft import SetupError, Toolkit


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[limits]\ncall_timeout = inf", "`limits.call_timeout` cannot be `inf` or `nan`. Where a time may have no"),
        ("[sandbox]\nmemory_mb = nan", "`sandbox.memory_mb` cannot be `inf` or `nan`."),
        ("[mcp_servers.a.env]\nVERSION = 2024-02-01", "`mcp_servers.a.env.VERSION` is a date or a time to TOML. Put"),
        ("[mcp_servers.a]\nargs = ['--at', 12:30:00]", "`mcp_servers.a.args` is a date or a time"),
        ("[sandbox]\nread_only = true", "`sandbox.read_only` is not a known key. If you mean the top-level"),
        ("[sandbox]\nnetwrok = false", "`sandbox.netwrok` is not a known key. Did you mean `network`? Known: mode,"),
        ("[commands]\n'deny`' = []", "Did you mean `deny`? Known: allow, ask, deny, default."),
        ("[sandbox]\nmode = false", "`sandbox.mode`: must be a string."),
        ("[limits]\noutput_bytes = 1000.5", "`limits.output_bytes`: must be a whole number"),
        ("[sandbox]\nmemory_mb = 1e10", "`sandbox.memory_mb`: must be a whole number"),
    ],
)
def test_a_refusal_names_the_key_and_the_cause(root, text, said):
    put(root, {"kit.toml": text})
    with pytest.raises(SetupError) as refused:
        Toolkit(config=root / "kit.toml")
    assert said in str(refused.value)


def test_a_whole_number_may_have_a_point_or_an_exponent(root):
    put(root, {"kit.toml": "port = 8080.0\n[limits]\noutput_bytes = 1e3\n[sandbox]\nmemory_mb = 512.0"})
    kit = Toolkit(config=root / "kit.toml", tools={"flood": lambda: "a" * 5000})
    assert 900 < len(kit.call("flood", {}).text) <= 1000


@pytest.mark.parametrize("token", ["${}", "${1_TOKEN}"])
def test_a_token_names_its_variable_as_a_servers_entry_does(token, monkeypatch):
    monkeypatch.setenv("1_TOKEN", "a" * 32)
    with Toolkit(http_tokens={"a": {"token": token}}) as kit, pytest.raises(Exception, match=r"or one `\$\{NAME\}`"):
        kit.serve(port=0, wait=False)


def variables_from(root, text):
    """What a server gets from an env file. This one only writes its variables down."""
    put(root, {"server.env": text})
    script = "import json, os; json.dump(dict(os.environ), open('seen', 'w'))"
    entry = {"command": [sys.executable, "-S", "-c", script], "cwd": root, "envFile": root / "server.env"}
    with pytest.raises(SetupError) as refused:
        Toolkit(mcp_servers={"a": entry})
    return json.loads((root / "seen").read_text()) if (root / "seen").exists() else str(refused.value)


def test_an_env_file_may_have_tabs_and_be_joined_from_two(root):
    seen = variables_from(root, "export\tA=1\t# why\n\ufeffB='2'\t# why\nexport=3\na.b-c=4#5\n")
    assert [seen.get(name) for name in ("A", "B", "export", "a.b-c")] == ["1", "2", "3", "4#5"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("KEY='wal'nut'", "a value at line 2 that goes on after its closing quote"),
        ('KEY="walnut" OTHER=1', "a value at line 2 that goes on after its closing quote"),
        ("set KEY=walnut", "no NAME=value at line 2"),
        ('$env:KEY="walnut"', "no NAME=value at line 2"),
        ("KEY: walnut==", "no NAME=value at line 2"),
        ("=walnut", "no NAME=value at line 2"),
    ],
)
def test_a_line_of_an_env_file_that_would_be_misread_is_refused(root, line, said):
    refusal = variables_from(root, f"A=1\n{line}\n")
    assert said in refusal and "wal" not in refusal.partition("server.env")[2]
