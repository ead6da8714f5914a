"""Anthropic's text editor, bash and memory are views of the built-in tools, behind the same gate."""

import json

import pytest
from support.files import put, snapshot
from toolhaft import SetupError, ToolError, Toolkit
from vendor_calls import EDITOR, anthropic, editor, memory, names, tool_use

OTHERS = ["patch", "search", "find", "tree", "mkdir", "move", "delete", "undo", "ps", "npx", "uvx", "open"]


@pytest.fixture
def kit(make_kit):
    return make_kit(native_tools=True)


@pytest.fixture
def memories(root):
    return root.with_name("memories")


@pytest.fixture
def remembering(make_kit, memories):
    return make_kit(native_tools=True, memory_root=memories)


def test_the_vendors_tools_take_the_place_of_ours(kit, remembering):
    assert names(kit, "anthropic") == [EDITOR, "bash", *OTHERS]
    assert names(remembering, "anthropic") == [EDITOR, "bash", "memory", *OTHERS]


@pytest.mark.parametrize("format", ["mcp", "openai", "openai-strict", "gemini"])
def test_other_formats_stay_as_they_are(kit, make_kit, format):
    assert kit.definitions(format) == make_kit().definitions(format)


def test_a_caller_is_offered_only_what_it_may_use(kit):
    assert names(kit.bind(principal=["files.read"]), "anthropic") == ["read", "search", "find", "tree"]
    assert names(kit.bind(principal=["shell.run"]), "anthropic") == ["bash", "ps", "npx", "uvx", "open"]


def test_without_the_setting_they_are_unknown(make_kit, root):
    kit = make_kit()
    assert "there is no tool" in editor(kit, "create", path="a", file_text="x")["content"]
    assert anthropic(kit, "bash", restart=True)["is_error"]
    assert snapshot(root) == {}


def test_a_hosts_tool_of_the_same_name_is_not_taken_over(make_kit, memories):
    def bash(command: str):
        return "the host's"

    kit = make_kit(native_tools=True, toolsets=["files"], tools=[bash], memory_root=memories)
    assert anthropic(kit, "bash", command="true")["content"] == "the host's"
    kit.register(bash, name="memory")
    with pytest.raises(ToolError, match="tool `memory` has the name of one of Anthropic's own"):
        kit.definitions("anthropic")


def test_the_editor_creates_changes_and_shows_a_file(kit, root):
    mark = kit.checkpoint()
    assert not editor(kit, "create", path=str(root / "src/a.py"), file_text="one\ntwo\n")["is_error"]
    editor(kit, "str_replace", path="src/a.py", old_str="two", new_str="2")
    editor(kit, "insert", path="src/a.py", insert_line=0, insert_text="zero")
    editor(kit, "insert", path="src/a.py", insert_line=3, new_str="three\n")
    editor(kit, "str_replace", path="src/a.py", old_str="one\n")
    assert (root / "src/a.py").read_text() == "zero\n2\nthree\n"
    assert editor(kit, "view", path="src/a.py", view_range=[2, -1])["content"].startswith("2\t2\n3\tthree\n")
    assert editor(kit, "view", path=str(root))["content"].split() == ["src/", "a.py", "(13)"]
    assert kit.undo(to=mark).ok
    assert snapshot(root) == {}


def test_a_folder_that_an_earlier_call_makes_is_viewed_as_one(kit):
    calls = [tool_use(EDITOR, command="create", path="d/a", file_text=""), tool_use(EDITOR, command="view", path="d")]
    assert kit.handle(calls).outcomes[1].value["entries"] == [{"path": "d/a", "type": "file", "size": 0}]


def test_the_editor_keeps_a_files_encoding_and_line_endings(kit, root):
    (root / "a").write_bytes("é\r\nb".encode("utf-16"))
    editor(kit, "insert", path="a", insert_line=1, insert_text="x\ny\n")
    assert (root / "a").read_bytes() == "é\r\nx\r\ny\r\nb".encode("utf-16")


def test_hints_use_the_vendors_names_and_a_files_text_is_left_alone(kit, root):
    put(root, {"a": "Continue with offset 2.\nb\nb\n"})
    shown = editor(kit, "view", path="a", view_range=[1, 1])["content"]
    assert shown.startswith("1\tContinue with offset 2.\n[Lines 1-1 of 3. Continue with view_range [2, -1].]")
    refusal = editor(kit, "str_replace", path="a", old_str="b", new_str="c")["content"]
    assert "`old_str`" in refusal
    assert "old_string" not in refusal


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": "undo_edit", "path": "a"}, "`command` must be one of: view, create, str_replace, insert."),
        ({"command": "delete", "path": "a"}, "`command` must be one of"),
        ({"path": "a"}, "`command` must be one of"),
        ({"command": "view"}, "`path`"),
        ({"command": "create", "path": "a"}, "`create` needs `file_text`"),
        ({"command": "create", "path": "a", "file_text": None}, "`create` needs `file_text`"),
        ({"command": "str_replace", "path": "a", "new_str": "x"}, "`str_replace` needs `old_str`"),
        ({"command": "str_replace", "path": "a", "old_str": "", "new_str": "x"}, "`old_str`"),
        ({"command": "str_replace", "path": "a", "old_str": "one", "new_text": "x"}, "new_text"),
        ({"command": "insert", "path": "a", "insert_text": "x"}, "`insert` needs `insert_line`"),
        ({"command": "insert", "path": "a", "insert_line": 1}, "`insert_text`"),
        ({"command": "insert", "path": "a", "insert_line": 9, "insert_text": "x"}, "1 line"),
        ({"command": "insert", "path": "a", "insert_line": -1, "insert_text": "x"}, "`insert_line`"),
        ({"command": "insert", "path": "a", "insert_line": 0, "insert_text": "x", "new_str": "y"}, "not both"),
        *(
            ({"command": "view", "path": "a", "view_range": bad}, "`view_range`")
            for bad in ([0, 1], [2, 1], [1], [5, 6])
        ),
    ],
)
def test_a_bad_call_says_what_is_wrong_and_changes_nothing(kit, root, fields, words):
    put(root, {"a": "one\n"})
    answer = anthropic(kit, EDITOR, **fields)
    assert answer["is_error"]
    assert words in answer["content"]
    assert "for `read`" not in answer["content"]
    assert (root / "a").read_text() == "one\n"


def test_rules_approval_hooks_and_the_audit_log_see_the_built_in_tool(make_kit, root, tmp_path):
    put(root, {"a": "one\n", ".env": "walnut\n"})
    asked, log = [], tmp_path / "audit.jsonl"
    kit = make_kit(
        native_tools=True,
        ask=["edit"],
        approver=lambda request: asked.append((request.tool, request.diff)) and False,
        commands={"deny": ["touch"]},
        audit_log=log,
    )
    assert editor(kit, "view", path=".env")["is_error"]
    assert editor(kit, "create", path="../outside", file_text="x")["is_error"]
    assert editor(kit, "insert", path="a", insert_line=1, insert_text="two\n")["is_error"]
    assert anthropic(kit, "bash", command="touch made")["is_error"]
    assert [(tool, diff.endswith("+two\n")) for tool, diff in asked] == [("edit", True)]
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(line["tool"], line["code"]) for line in lines] == [
        (t, "denied") for t in ("read", "write", "edit", "bash")
    ]
    assert sorted(path.name for path in root.iterdir()) == [".env", "a"]


def test_a_call_that_was_cut_off_is_not_run(kit, root):
    call = tool_use(EDITOR, command="create", path="a", file_text="half")
    turn = kit.handle({"role": "assistant", "content": [call], "stop_reason": "max_tokens"})
    assert "ran out of tokens" in turn.messages[0]["content"][0]["content"]
    assert snapshot(root) == {}


def test_bash_remembers_until_it_is_restarted(kit, root):
    anthropic(kit, "bash", command="mkdir sub; cd sub; export NUT=walnut; false")
    assert anthropic(kit, "bash", command="echo $PWD $NUT")["content"] == f"{root}/sub walnut\n"
    assert kit.call("bash", {"command": "echo $PWD $NUT"}).value["stdout"] == f"{root}\n"
    assert "restarted" in anthropic(kit, "bash", restart=True)["content"]
    assert anthropic(kit, "bash", command="echo $PWD $NUT")["content"] == f"{root}\n"
    assert anthropic(kit, "bash")["is_error"]


def test_a_restart_needs_no_rule_that_allows_a_command(make_kit):
    kit = make_kit(native_tools=True, commands={"default": "deny", "allow": ["pwd"]})
    assert not anthropic(kit, "bash", restart=True)["is_error"]
    assert anthropic(kit, "bash", restart=True, command="touch made")["is_error"]


def test_memory_has_every_command_and_can_be_undone(remembering, memories):
    kit, mark = remembering, remembering.checkpoint()
    assert memory(kit, "view", path="/memories")["content"] == "/memories has nothing to list."
    assert memory(kit, "create", path="/memories/a.md", file_text="one\n")["content"].startswith(
        "Created /memories/a.md"
    )
    memory(kit, "str_replace", path="/memories/a.md", old_str="one", new_str="1")
    memory(kit, "insert", path="/memories/a.md", insert_line=1, insert_text="2\n")
    memory(kit, "rename", old_path="/memories/a.md", new_path="/memories/old/b.md")
    assert (memories / "old/b.md").read_text() == "1\n2\n"
    assert not memory(kit, "delete", path="/memories/old")["is_error"]
    assert kit.undo().ok
    assert memory(kit, "view", path="/memories/old/b.md")["content"].startswith("1\t1\n2\t2\n")
    assert kit.undo(to=mark).ok
    assert snapshot(memories) == {}


@pytest.mark.parametrize(
    "path", ["a", "/memories/../root/a", "/memories2/a", "/memories/link", "/memories/folder/a", "{root}/a", "", 5]
)
def test_memory_reaches_nothing_else(remembering, root, memories, path):
    put(root, {"a": "walnut\n"})
    put(memories, {"own": "x", "link": {"symlink": str(root / "a")}, "folder": {"symlink": str(root)}})
    path = path.format(root=root) if isinstance(path, str) else path
    before = snapshot(root)
    for answer in (
        memory(remembering, "view", path=path),
        memory(remembering, "view", file_path=path),
        memory(remembering, "create", path=path, file_text="x"),
        memory(remembering, "rename", old_path="/memories/own", new_path=path),
        memory(remembering, "rename", old_path=path, new_path="/memories/taken"),
    ):
        assert answer["is_error"]
        assert "walnut" not in answer["content"]
    assert snapshot(root) == before


def test_the_memory_folder_itself_stays(remembering, memories):
    assert memory(remembering, "delete", path="/memories")["is_error"]
    assert memories.is_dir()


@pytest.mark.parametrize("place", ["memories", "root/.memory"])
def test_each_user_has_a_memory_of_its_own_across_sessions(make_kit, root, place):
    folder = root.parent / place
    kit = make_kit(native_tools=True, memory_root=folder)
    assert not memory(kit.bind(user_id="a", session_id="1"), "create", path="/memories/n", file_text="walnut")[
        "is_error"
    ]
    later = make_kit(native_tools=True, memory_root=folder)
    assert "walnut" in memory(later.bind(user_id="a", session_id="2"), "view", path="/memories/n")["content"]
    [stored] = folder.rglob("n")
    for other in (kit.bind(user_id="b"), kit):
        assert memory(other, "view", path="/memories/n")["is_error"]
        assert memory(other, "view", path=f"/memories/{stored.relative_to(folder)}")["is_error"]
        assert other.call("read", {"path": str(stored)}).error.code == "denied"
        assert other.call("search", {"pattern": "walnut", "include_ignored": True}).value["matches"] == []


def test_memory_is_under_the_kits_rules(make_kit, memories):
    kit = make_kit(native_tools=True, memory_root=memories, deny_paths=["*.pem"], ask=["delete"])
    memory(kit, "create", path="/memories/a", file_text="x")
    assert memory(kit, "create", path="/memories/key.pem", file_text="x")["is_error"]
    assert memory(kit, "delete", path="/memories/a")["is_error"]
    assert memory(kit.bind(read_only=True), "create", path="/memories/b", file_text="x")["is_error"]
    assert [path.name for path in memories.iterdir()] == ["a"]


@pytest.mark.parametrize("settings", [{"toolsets": ["files"]}, {"toolsets": ["shell"], "native_tools": True}])
def test_a_memory_root_that_would_not_be_used_is_an_error(memories, settings):
    with pytest.raises(SetupError, match="`memory_root`: the memory tool needs"):
        Toolkit(memory_root=memories, **settings)
    assert not memories.exists()
