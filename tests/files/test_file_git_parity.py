"""Ignore rules and diffs mean what they mean to the real `git` and `diff`."""

import os
import random
import shutil
import subprocess

import pytest
from support.files import put, snapshot
from toolhaft import Toolkit

pytestmark = pytest.mark.skipif(not shutil.which("git") or not shutil.which("diff"), reason="needs git and diff")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    put(folder, {".gitconfig": "[user]\nname = tester\nemail = tester@example.invalid\n"})
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    return folder


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True).stdout.decode()


def call(folder, tool, **arguments):
    with Toolkit(toolsets=["files"], roots=[str(folder)]) as kit:
        outcome = kit.call(tool, arguments)
    assert not outcome.error, outcome.text
    return outcome.value


def listed_by_git(folder):
    return set(git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1])


def listed(folder):
    return set(call(folder, "find", pattern="*", type="file", limit=10_000)["paths"])


NAMES = ["a", "b", "ab", "A", "1", "a.c", "a ", "a\t", "a\r", "#a", "!a", "{a,b}", "[a]", "a\\", "-", "]", "^", "é"]
PIECES = [
    *NAMES,
    *["a", "b", "d", "e", "/", "/", "/", "*", "*", "**", "***", "?", " ", "\\ ", "\\", "\\#", "\\!", "\\[", "[", ","],
    *["[ab]", "[!a]", "[^a]", "[]a]", "[a-]", "[b-a]", "[a-c-]", "[\\]]", "[[:digit:]]", "[![:lower:]]", "[.-0]"],
]


def random_rules(rng):
    def line():
        pattern = "".join(rng.choices(PIECES, k=rng.choice([1, 1, 2, 2, 3, 4])))
        return rng.choice(["", "", "", "!"]) + pattern + rng.choice(["\n", "\n", "\r\n"])

    return rng.choice(["", "", "\ufeff"]) + "".join(line() for _ in range(rng.randint(1, 6)))


def test_random_ignore_rules_hide_what_git_hides(root):
    git(root, "init", "-q")
    put(root, {f"{folder}{name}": "" for folder in ["", "d/", "d/e/", "e/d/"] for name in NAMES})
    for seed in range(150):
        rng = random.Random(seed)
        rules = {name: random_rules(rng) for name in [".gitignore", "d/.gitignore", ".git/info/exclude"]}
        put(root, rules)
        assert listed(root) == listed_by_git(root), (seed, rules)


def test_worktrees_submodules_and_subfolders_follow_their_own_repository(root):
    main, linked, inner = root / "main", root / "linked", root / "main/inner"
    put(main, {".gitignore": "*.log\n/src/built\n", "src/kept": ""})
    git(main, "init", "-q")
    git(main, "add", ".")
    git(main, "commit", "-qm", "Start")
    git(main, "worktree", "add", "-q", str(linked))
    (main / ".git/modules").mkdir()
    git(main, "init", "-q", "--separate-git-dir", str(main / ".git/modules/inner"), "inner")
    put(main, {".git/info/exclude": "*.tmp\n", ".git/modules/inner/info/exclude": "*.bak\n"})
    for folder in main, linked, inner:
        put(folder, dict.fromkeys(["src/a.log", "src/a.tmp", "src/a.bak", "src/built"], ""))

    for folder in linked, linked / "src", inner, inner / "src", main / "src":
        assert listed(folder) == listed_by_git(folder), folder
    assert listed(linked / "src") == {"a.bak", "kept"}
    assert {path for path in listed(main) if path.startswith("inner/")} == {f"inner/{path}" for path in listed(inner)}


@pytest.mark.parametrize(
    "files",
    [
        {".config/git/ignore": "*.swp\n"},
        {".gitconfig": '[Core]\n\texcludesFile = "~/my rules" ; mine\n', "my rules": "*.swp\n"},
        {".gitconfig": "[include]\npath = more\n", "more": "[core]\nexcludesfile=~/rules\n", "rules": "*.swp\n"},
        {".config/git/ignore": {"symlink": "../../dots"}, "dots": "*.swp\n"},
        {".config/git/ignore": "*.SWP\n", "../root/.git/config": "[core]\nignorecase = true\n"},
    ],
    ids=["default", "configured", "included", "linked", "any case"],
)
def test_the_users_own_ignore_file_counts_in_a_repository(root, home, files):
    put(root, {"a.swp": "", "kept.swp": "", ".gitignore": "!kept.swp\n"})
    git(root, "init", "-q")
    put(home, files)
    assert listed(root) == listed_by_git(root) == {".gitignore", "kept.swp"}
    shutil.rmtree(root / ".git")
    assert "a.swp" in listed(root)


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_a_tracked_file_is_listed_although_a_rule_names_it(root, version, hashes):
    tracked = ["kept.log", "out/deep/kept", f"out/{'long' * 50}", "out/m", "out-of-date", "src/é.log"]
    put(root, dict.fromkeys([*tracked, "a.log", "out/deep/other", "out/new/a", "ou/a", "src/b.log", "later.log"], ""))
    put(root, {".gitignore": "*.log\nou*\n!other\n"})
    git(root, "init", "-q", f"--object-format={hashes}")
    git(root, "add", "-f", *tracked)
    if version != "2":
        git(root, "add", "-f", "--intent-to-add", "later.log")
    git(root, "update-index", "--index-version", version)
    assert set(tracked) < listed(root) == listed_by_git(root)
    assert listed(root / "src") == {"é.log"}


def test_a_damaged_index_hides_no_other_file(root):
    put(root, {".gitignore": "*.log\n", "a": "", "b.log": "", "c.log": ""})
    git(root, "init", "-q")
    git(root, "add", "-f", "a", "b.log")
    git(root, "update-index", "--index-version", "4")
    whole, rng = (root / ".git/index").read_bytes(), random.Random(0)
    for length in range(0, len(whole), 5):
        (root / ".git/index").write_bytes(whole[:length] + rng.randbytes(rng.choice([0, 200])))
        assert listed(root) - {"b.log"} == {".gitignore", "a"}


BEFORE = {"changed": "one\ntwo\n", "gone": "bye\n", "moved": "the same\ntext\n", "sub/é x": "a\n"}
AFTER = {"changed": "one\n2\n", "new dir/made": "hello\n", "sub/moved": "the same\ntext\n", "sub/é x": "b"}


@pytest.mark.parametrize("zone", ["UTC0", "WEST8", "EAST-5:45", "EAST-14", "WEST0:44:30"])
@pytest.mark.parametrize("has_other_files", [True, False])
def test_diff_with_new_files_in_any_time_zone(root, zone, has_other_files):
    before, after = (BEFORE, AFTER) if has_other_files else ({"same": ""}, {"same": "", "d/made": "hello\n"})
    put(root / "old", before)
    put(root / "new", after)
    put(root / "copy", before)
    command = ["diff", "-ruN", "old", "new"]
    diff = subprocess.run(command, cwd=root, env=os.environ | {"TZ": zone}, capture_output=True, text=True).stdout
    call(root / "copy", "patch", patch=diff)
    assert snapshot(root / "copy") == snapshot(root / "new")


@pytest.mark.parametrize("options", [[], ["--relative"], ["--no-prefix"], ["--no-renames", "-U0"]], ids=str)
def test_git_diff_made_below_the_top_of_the_repository(root, options):
    package = root / "packages/shop"
    put(package, BEFORE)
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "Start")
    put(package, dict.fromkeys(BEFORE) | AFTER)
    wanted = snapshot(root, skip=[".git"])
    git(root, "add", ".")
    diff = git(package, "diff", "--cached", *options)
    git(root, "reset", "-q", "--hard")

    call(package, "patch", patch=diff)
    assert snapshot(root, skip=[".git"]) == wanted
