"""`tail`, `column`, `multiline`, `insert_line` and the edits of folders and notebooks, against plain Python."""

import json
import os
import random
import re

import pytest
from file_calls import refusal
from toolhaft import Toolkit

FORMS = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


@pytest.fixture
def small_kit(root, private_state):
    with Toolkit(toolsets=["files"], roots=[root], limits={"output_bytes": 9000}) as kit:
        yield kit


def save(path, text, generator):
    encoding, ending = generator.choice(FORMS)
    path.write_bytes(text.replace("\n", ending).encode(encoding))
    return encoding, ending


def long_lines(generator):
    lengths = generator.choices([0, 1, 40, 3000, 70_000], k=generator.randint(1, 6))
    return "\n".join("".join(generator.choices("ab é日🐢", k=length)) for length in lengths) + generator.choice("\nz")


@pytest.mark.parametrize("seed", range(12))
def test_following_the_notes_gives_the_whole_file(small_kit, root, seed):
    generator = random.Random(seed)
    text = long_lines(generator)
    save(root / "a.txt", text, generator)
    got, arguments = "", {}
    while True:
        outcome = small_kit.call("read", {"path": "a.txt", **arguments})
        got += outcome.value["text"]
        assert outcome.value["total_lines"] == len(text.splitlines())
        if not outcome.value["has_more"]:
            break
        found = re.search(r"Continue with offset (\d+)(?: and column (\d+))?", outcome.text)
        arguments = {"offset": int(found[1]), "column": int(found[2] or 1)}
    assert got.splitlines() == text.splitlines()


def test_columns_count_invalid_bytes_as_they_are_shown(small_kit, root):
    content = "ééé".encode() + b"\x80\x80\xe6\x97 " + "ééé".encode()
    (root / "a.txt").write_bytes(content)
    text = content.decode(errors="replace")
    for column in range(1, len(text) + 1):
        assert small_kit.call("read", {"path": "a.txt", "column": column}).value["text"] == text[column - 1 :]


@pytest.mark.parametrize("seed", range(30))
def test_a_tail_is_the_end_of_the_file_from_where_it_says(small_kit, root, seed):
    generator = random.Random(seed)
    text = long_lines(generator)
    save(root / "a.txt", text, generator)
    count = generator.randint(1, 4)
    value = small_kit.call("read", {"path": "a.txt", "tail": count}).value
    lines = text.splitlines(keepends=True)
    assert value["text"] == "".join(lines[value["start_line"] - 1 :])[value.get("start_column", 1) - 1 :]
    assert value["end_line"] == len(lines)
    assert value["text"] == "".join(lines[-count:]) or "Only" in value["note"]


def test_multiline_finds_what_python_does(kit, root):
    generator = random.Random(1)
    for _ in range(200):
        text = "".join(generator.choices("aab\n", k=generator.randint(1, 30)))
        save(root / "a.txt", text, generator)
        pattern = generator.choice([r"a\nb", "a.b", "a.*?b", r"b\n+", "^a+$", r"\n", r"a(\nb)?"])
        expected = {}
        for found in re.finditer(pattern, text, re.DOTALL | re.MULTILINE):
            first, last = (text.count("\n", 0, at) + 1 for at in (found.start(), found.end() - 1))
            expected[first] = "\n".join(text.split("\n")[first - 1 : last])
        offset = generator.randint(0, 2)
        arguments = {"pattern": pattern, "multiline": True, "offset": offset, "context": generator.randint(0, 2)}
        matches = kit.call("search", arguments).value["matches"]
        assert [(match["line"], match["text"]) for match in matches] == list(expected.items())[offset:], (text, pattern)


def test_a_file_too_large_for_multiline_is_named(kit, root):
    (root / "big.txt").write_text("a\nb\n" * 9_000_000)
    (root / "small.txt").write_text("a\nb\n")
    outcome = kit.call("search", {"pattern": r"a\nb", "multiline": True, "output": "files"})
    assert outcome.value["paths"] == ["small.txt"]
    assert "big.txt" in outcome.value["note"]
    assert refusal(kit, "search", pattern=r"a\nb", multiline=True, path="big.txt") == "too_large"


def test_pages_of_counts_leave_no_gap_in_a_large_folder(kit, root):
    expected = [{"path": f"{number:03}.txt", "count": number % 7} for number in range(300)]
    for entry in expected:
        (root / entry["path"]).write_text("x\n" * entry["count"])
    counts = []
    while True:
        value = kit.call("search", {"pattern": "x", "output": "count", "offset": len(counts), "limit": 45}).value
        counts += value["counts"]
        if not value["has_more"]:
            break
    assert counts == [entry for entry in expected if entry["count"]]


def test_an_insertion_is_that_of_a_list(kit, root):
    generator = random.Random(1)
    for _ in range(40):
        lines = generator.choices(["", "é", " a"], k=generator.randint(1, 4))
        encoding, ending = save(root / "a.txt", "\n".join(lines) + "\n", generator)
        after = generator.randint(0, len(lines))
        kit.call("edit", {"path": "a.txt", "insert_line": after, "new_string": "x\n y"})
        lines[after:after] = ["x", " y"]
        assert (root / "a.txt").read_bytes() == (ending.join(lines) + ending).encode(encoding)


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}])
@pytest.mark.parametrize("as_list", [True, False])
def test_an_edit_of_a_cell_changes_that_source_alone(kit, root, layout, as_list):
    def notebook(source):
        source = source.splitlines(keepends=True) if as_list else source
        cell = {"cell_type": "code", "metadata": {"scale": 1e-07}, "outputs": [], "source": source}
        return json.dumps({"cells": [cell], "nbformat": 4}, **layout).replace("\n", "\r\n").encode()

    generator = random.Random(1)
    for _ in range(30):
        before, old, new, after = ("".join(generator.choices('a"\\\n\t', k=4)) for _ in range(4))
        old, new = f"<{old}\n>", f"<{new}>"
        (root / "a.ipynb").write_bytes(notebook(before + old + after))
        outcome = kit.call("edit", {"path": "a.ipynb", "old_string": old, "new_string": new})
        assert (root / "a.ipynb").read_bytes() == notebook(before + new + after), outcome.text


RENAME = {"path": ".", "glob": "*.py", "old_string": "old", "new_string": "old_name", "replace_all": True}


def test_an_approver_sees_every_file_of_a_rename(root, private_state):
    requests = []
    for name in ("a.py", "b.py"):
        (root / name).write_text("old\n")
    with Toolkit(toolsets=["files"], roots=[root], ask=["edit"], approver=requests.append) as kit:
        assert refusal(kit, "edit", **RENAME) == "denied"
    assert requests[0].diff.count("+old_name") == 2
    assert (root / "a.py").read_text() == "old\n"


def test_a_rename_changes_a_file_with_two_names_once(kit, root):
    (root / "a.py").write_text("old\n")
    os.link(root / "a.py", root / "b.py")
    outcome = kit.call("edit", RENAME)
    assert (root / "a.py").read_text() == (root / "b.py").read_text() == "old_name\n", outcome.text
    assert not kit.call("undo", {}).error
    assert (root / "b.py").read_text() == "old\n"


def test_a_read_only_file_stops_a_rename(kit, root):
    for name in ("a.py", "b.py"):
        (root / name).write_text("old\n")
    (root / "b.py").chmod(0o444)
    assert refusal(kit, "edit", **RENAME) == "denied"
    assert (root / "a.py").read_text() == "old\n"


def test_a_large_rename_fits_the_output_and_counts_every_file(small_kit, root):
    for number in range(400):
        (root / f"{number}.py").write_text("old\n")
    outcome = small_kit.call("edit", RENAME)
    assert outcome.value["file_count"] == outcome.value["replacements"] == 400
    assert "more are not listed" in outcome.text
    assert len(outcome.text) <= 9000


NOTEBOOK = {
    "cells": [
        {
            "cell_type": "code",
            "metadata": {},
            "source": ["x = 1"],
            "outputs": [{"output_type": "display_data", "data": {"image/png": "AAdfAA", "text/plain": ["rate 0.5"]}}],
        }
    ],
    "nbformat": 4,
}


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ({"old_string": "data", "new_string": "df", "replace_all": True}, "no_match"),
        ({"old_string": "df", "new_string": "sales", "replace_all": True}, "no_match"),
        ({"old_string": "x = 1", "new_string": 'x = "hi"', "encoding": "utf-8"}, "invalid_arguments"),
    ],
)
def test_an_edit_that_would_spoil_a_notebook_is_refused(kit, root, edit, code):
    (root / "a.ipynb").write_text(json.dumps(NOTEBOOK))
    assert kit.call("edit", {"path": "a.ipynb", **edit}).error.code == code
    assert json.loads((root / "a.ipynb").read_text()) == NOTEBOOK


def test_an_edit_outside_a_notebooks_sources_says_so(kit, root):
    (root / "a.ipynb").write_text(json.dumps(NOTEBOOK))
    assert "No cell's source holds" in kit.run("edit", path="a.ipynb", old_string="0.5", new_string="0.1")["note"]


def test_a_zero_from_a_model_that_fills_in_every_field_means_nothing(kit, root):
    (root / "a").write_text("one\ntwo\n")
    kit.run("edit", path="a", old_string="one", new_string="é", insert_line=0, glob="", edits=[], encoding="ascii")
    assert kit.run("read", path="a", offset=1, limit=9, column=1, tail=0, pages="")["text"] == "é\ntwo\n"
    assert (root / "a").read_bytes() == "é\ntwo\n".encode()


def test_a_pdf_with_no_zero_byte_is_not_taken_for_text(kit, root):
    (root / "a.pdf").write_text("%PDF-1.4\n(walnut) Tj\n")
    assert "binary" in kit.call("search", {"pattern": "walnut"}).text
    rename = {"path": ".", "glob": "*", "old_string": "walnut", "new_string": "nut", "replace_all": True}
    assert "Skipped as binary: a.pdf" in kit.call("edit", rename).text
    assert kit.call("edit", {"path": "a.pdf", "insert_line": 1, "new_string": "x"}).error.code == "unsupported"
