"""After random commands, edits and outside changes, every receipt is right and undo restores each mark's tree."""

import os
import random
import shutil

import pytest
from support.files import put, snapshot
from tracked import Job, applied, as_git_sees, undo

SEEDS = int(os.environ.get("TOOLHAFT_TEST_SEEDS", "6"))
NAMES = ["a", "b", "c", "a/a", "a/b", "b/a", "a/a/c", "c/with space"]
GIVEN = {"a/a/c": "one\n", "a/b": {"text": "two\n", "mode": "755"}, "b": "three\r\n", "mine/notes": ""}
COMMANDS = [
    "echo {word} > {one}",
    "echo {word} >> {one}",
    "printf '\\0{word}' > {one}",
    "yes {word} | head -c 300000 > {one}",
    "sed -i.bak s/o/0/ {one}",
    "touch {one}",
    "mkdir -p {one}",
    "rm -rf {one}",
    "rm -rf {one}; mkdir -p {one}; echo {word} > {one}/a",
    "rm -rf {one}; echo {word} > {one}",
    "mv {one} {other}",
    "mv {one} spare; mv {other} {one}; mv spare {other}",
    "cp -R {one} {other}",
    "ln -sf missing {one}",
    "rm -rf {one}; ln -s {word} {one}",
    "chmod {mode} {one}",
]


def random_call(rng):
    one, other = rng.sample(NAMES, 2)
    word = f"word{rng.randrange(4)}"
    if rng.random() < 0.35:
        return rng.choice(
            [
                ("write", {"path": one, "content": f"{word}\n"}),
                ("move", {"source": one, "destination": other, "overwrite": True}),
                ("delete", {"path": one, "recursive": True}),
                ("mkdir", {"path": one}),
            ]
        )
    parts = []
    for template in rng.choices(COMMANDS, k=rng.randint(1, 4)):
        one, other = (f"'{name}'" for name in rng.sample(NAMES, 2))
        parts.append(template.format(one=one, other=other, word=word, mode=rng.choice(["700", "755", "750"])))
    return "cmd", {"command": "; ".join(parts)}


def agents_part(root):
    return snapshot(root, skip=["mine", "padding"])


def differing(before, after):
    """The paths that differ, without the folders that came or went with what they hold."""
    paths = {path for path in before | after if before.get(path) != after.get(path)}
    implied = {path for path in paths if any(other.startswith(f"{path}/") for other in paths)}
    is_lone_folder = {path for path in implied if [path in before, path in after].count(True) == 1}
    return paths - is_lone_folder


@pytest.mark.parametrize("beside", ["a person", "a job"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_history(any_kit, root, tmp_path, seed, beside):
    rng = random.Random(f"{seed} {beside}")
    put(root, GIVEN)
    copy = shutil.copytree(root, tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns("padding"))
    job = Job(any_kit) if beside == "a job" else None
    marks = []
    for step in range(25):
        before = agents_part(root)
        marks.append((any_kit.checkpoint(), before))
        tool, arguments = random_call(rng)
        outcome = any_kit.call(tool, arguments)
        if tool == "cmd":
            paths = {change["path"] for change in outcome.value["changes"]}
            assert paths == differing(before, agents_part(root)), arguments
        if not job and rng.random() < 0.3:
            outside = {"mine/notes": f"step {step}", f"mine/{step}": "new"}
            put(root, outside)
            put(copy, outside)

    first_mark, original = marks[0]
    assert {change["path"] for change in any_kit.changes(first_mark)} == differing(original, agents_part(root))
    assert applied(any_kit.diff(first_mark), copy) == as_git_sees(root)
    for mark, before in marks[17], marks[9], marks[0]:
        undo(any_kit, mark)
        assert agents_part(root) == before
        assert snapshot(root / "mine") == snapshot(copy / "mine")
    if job:
        assert job.finish().value["changes"] == []
