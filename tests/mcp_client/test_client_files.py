"""The files in which Claude, Cursor and VS Code keep their servers."""

import json
import shlex

import pytest
from peers import names
from support.builds import NATIVE
from support.programs import run
from toolhaft import SetupError, Toolkit


@pytest.fixture
def entry(start_raw):
    return start_raw("stdio").entry


@pytest.fixture
def load(root, cleanup):
    def load(content, place="mcp.json"):
        file = root / place
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return cleanup.enter_context(Toolkit(config=file))

    return load


def with_args(entry, *args):
    return {**entry, "args": [*entry["args"], *args]}


def test_a_vs_code_file_loads_as_it_was_typed(load, entry, root, monkeypatch):
    monkeypatch.setenv("TOOLHAFT_INPUT_API_KEY", "walnut")
    (root / "app").mkdir()
    (root / "app/.env").write_bytes(b"\xef\xbb\xbfFROM_FILE=pa$s\r\nMODE=file\r\n")
    text = """\ufeff{
      // Nobody can be asked for these.
      "inputs": [
        {"type": "promptString", "id": "api-key", "password": true},
        {"type": "pickString", "id": "data", "options": [], "default": "${workspaceFolder}/data"},
      ],
      "servers": {
        "io.github.acme/shop": { /* from the gallery */
          "type": "stdio", "command": COMMAND, "args": ARGS, "envFile": "${workspaceFolder}${/}.env",
          "env": {"KEY": "${input:api-key}", "MODE": "env", "LINK": "a://b/*c*/,}", "NONE": null},
          "gallery": true, "version": "1.0.0", "dev": {"watch": "src/**/*.ts"}, "sandboxEnabled": false,
        }, // The last one.
      },
    }"""
    args = with_args(entry, "${workspaceFolderBasename}", "${input:data}")["args"]
    text = text.replace("COMMAND", json.dumps(entry["command"])).replace("ARGS", json.dumps(args))
    about = load(text, "app/.vscode/mcp.json").run("io_github_acme_shop_about")
    assert (about["args"], about["cwd"]) == (["app", f"{root}/app/data"], f"{root}/app")
    found = [about["env"].get(name) for name in ("KEY", "MODE", "LINK", "FROM_FILE", "NONE")]
    assert found == ["walnut", "env", "a://b/*c*/,}", "pa$s", None]


def test_a_users_own_cursor_file_is_about_the_working_directory(load, entry, root, start_raw, monkeypatch):
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.chdir(root)
    near = with_args(entry, "${workspaceFolder}", "${userHome}") | {"cwd": "${userHome}"}
    far = start_raw("http").entry | {"env": {"KEY": "unused"}, "headers": {"Accept": "application/json"}}
    kit = load({"mcpServers": {"near": near, "far": far}}, "home/.cursor/mcp.json")
    about = kit.run("near_about")
    assert (about["args"], about["cwd"]) == ([str(root), f"{root}/home"], f"{root}/home")
    assert kit.call("far_about").ok


def test_cursors_command_may_be_a_whole_line_or_a_path_with_spaces(load, entry, root):
    line = shlex.join([entry["command"], *entry["args"]])
    (root / "my server").write_text(f"#!/bin/sh\nexec {line}\n")
    (root / "my server").chmod(0o755)
    servers = {"line": {"command": f"{line} 'a b'"}, "path": {"command": "${workspaceFolder}/my server"}}
    kit = load({"mcpServers": servers}, ".cursor/mcp.json")
    assert (kit.run("line_about")["args"], kit.run("path_about")["args"]) == (["a b"], [])


def test_claude_codes_timeout_is_in_milliseconds(load):
    silent = {"command": "sleep", "args": ["60"], "timeout": 3700}
    with pytest.raises(SetupError, match=r"3\.7"):
        load({"mcpServers": {"silent": silent}}, ".mcp.json")


def test_claudes_files_load_with_their_other_keys_also_on_the_command_line(load, entry, root):
    others = {"$schema": "x", "globalShortcut": "", "preferences": {"a": 1}, "projects": {}, "disabledMcpServers": []}
    servers = {
        "shop": with_args(entry, "${CLAUDE_PROJECT_DIR}")
        | {"type": "local", "alwaysAllow": ["look"], "disabledTools": []},
        "old": {"type": "sse", "url": "${NOT_SET_ANYWHERE}", "disabled": True, "whatever": 1},
        "off": {"command": "absent-program", "enabled": False},
    }
    kit = load({**others, "mcpServers": servers})
    assert kit.run("shop_about")["args"] == [str(root)] and len(names(kit)) == 8
    assert "look" in run(NATIVE, "call", "--config", root / "mcp.json", "shop_look", '{"number": 1}').stdout


@pytest.mark.parametrize(
    "key",
    [
        "readOnly",
        "read_onyl",
        "alowlist",
        "denyPaths",
        "aks",
        "blocked_tools",
        "permissions",
        "mcpServer",
        "deny_list",
        "mcp",
    ],
)
def test_a_top_level_key_that_may_be_a_guard_is_never_dropped(load, key):
    with pytest.raises(SetupError, match=f"`{key}` is not a known key"):
        load({"globalShortcut": "", "mcpServers": {}, key: ["a"]})


def test_a_key_that_is_given_twice_is_found_behind_another_clients(load):
    with pytest.raises(SetupError, match="duplicate field `read_only`"):
        load('{"globalShortcut": "", "mcpServers": {}, "read_only": true, "read_only": false}')


@pytest.mark.parametrize(
    ("more", "told"),
    [
        ({"disabledTools": ["die"]}, "`disabledTools`.*`allowlist`"),
        ({"includeTools": []}, "`includeTools`.*`allowlist`"),
        ({"tools": ["look"]}, "`tools`.*`allowlist`"),
        ({"sandboxEnabled": True}, "`sandboxEnabled` cannot be honoured"),
        ({"headersHelper": "token.sh"}, "`headersHelper` is not run"),
        ({"type": "sse"}, "older SSE transport"),
        ({"permision": "shop"}, "Did you mean `permission`"),
        ({"disable": True}, "Did you mean `disabled`"),
        ({"read_only": True}, "not a known key"),
        ({"envFile": "absent.env"}, "absent.env cannot be read"),
        ({"args": ["${NOT_SET_ANYWHERE}"]}, "NOT_SET_ANYWHERE is not set"),
        ({"args": ["${env:not_set}"]}, "not_set is not set"),
        ({"env": {"KEY": "${input:api-key}"}}, "TOOLHAFT_INPUT_API_KEY is not set"),
        ({"env": {"KEY": "${config:editor.tabSize}"}}, "only an editor"),
        ({"env": {"KEY": "${PLACE:-${HOME}}"}}, "default for PLACE holds another variable"),
    ],
)
def test_what_cannot_be_honoured_in_an_entry_is_an_error(load, entry, more, told):
    with pytest.raises(SetupError, match=rf"\.shop.*{told}"):
        load({"mcpServers": {"shop": entry | more}})


def test_variables_are_filled_into_a_command_and_its_arguments(mount, entry, monkeypatch):
    monkeypatch.setenv("PROGRAM", entry["command"])
    monkeypatch.setenv("PLACE", "a b ${PROGRAM}")
    given = with_args(entry, "-e", "AT=${PLACE}", "${NOT_SET_ANYWHERE:-c}", "${OWN}", "`${count}` ${1}")
    about = mount(given | {"command": "${PROGRAM}", "env": {"OWN": "its own"}}).run("about")
    assert about["args"] == ["-e", "AT=a b ${PROGRAM}", "c", "${OWN}", "`${count}` ${1}"]


def test_a_shell_reads_its_scripts_variables_itself(mount, entry, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", '"; exit; "')
    args = ["-ec", 'LOCAL=here; exec "$@" "${SHOP_TOKEN}" "${LOCAL}"', "sh", entry["command"], *entry["args"]]
    assert mount({"command": "sh", "args": args}).run("about")["args"] == ['"; exit; "', "here"]


def test_an_editors_variable_cannot_become_a_part_of_a_script(mount, entry, monkeypatch):
    args = ["-c", 'exec "$@" "${env:SHOP}"', "sh", entry["command"], *entry["args"]]
    monkeypatch.setenv("SHOP", "a b")
    assert mount({"command": "sh", "args": args}).run("about")["args"] == ["a b"]
    monkeypatch.setenv("SHOP", "$(exit)")
    with pytest.raises(SetupError, match=r"the value of `\${env:SHOP}` would be run"):
        mount({"command": "sh", "args": args})


def test_servers_whose_names_give_one_prefix_are_all_mounted(load, entry):
    kit = load({"mcpServers": dict.fromkeys(["文件", "搜索", "a b", "a.b"], entry)})
    assert len({kit.run(name)["pid"] for name in names(kit) if name.endswith("_about")}) == 4


def test_a_keyword_replaces_the_files_servers_in_whichever_spelling(entry, root):
    (root / "mcp.json").write_text(json.dumps({"servers": {"gone": {"command": "absent-program"}}}))
    with Toolkit(config=root / "mcp.json", mcp_servers={"shop": entry}) as kit:
        assert kit.call("shop_about").ok
