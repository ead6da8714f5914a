"""The manual's examples work and print what it says, and its links resolve.

A block of Python, JavaScript, C or C++ is a whole program. A `text` block that follows the words "It prints:" is the
output of the program before it.

A page can also be a walk-through, which runs in one folder from top to bottom. A block that follows the words
"as `NAME`:" is saved under that name, and a `console` block has commands after `$ `, each with its output.

In any output, `...` stands for a part of a line, or on a line of its own for any lines.
"""

import itertools
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from support.builds import REPOSITORY, c_program
from support.files import put
from support.programs import commit, run

SUFFIXES = {"python": ".py", "js": ".mjs", "c": ".c", "cpp": ".cpp"}
INTERPRETERS = {"python": sys.executable, "js": "node"}
FENCE = re.compile(r"^(?P<before>[^\n]*)\n\n```(?P<language>\w*)\n(?P<text>.*?)^(?=```$)", re.MULTILINE | re.DOTALL)
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
SAMPLE = {"README.md": "# Sample\n\nA repository for the documentation's programs.\n"}


class Block(NamedTuple):
    language: str
    text: str
    file_name: str | None
    is_output: bool


def page_id(page):
    """Such as `docs_reference_python`. It includes the folder, because two folders can have a page of one name."""
    return "_".join(page.relative_to(REPOSITORY).with_suffix("").parts)


def blocks(page):
    for fence in FENCE.finditer(page.read_text()):
        saved = re.search(r"\bas `([\w./-]+)`:$", fence["before"])
        is_output = fence["before"].endswith("It prints:")
        yield Block(fence["language"], fence["text"], saved and saved[1], is_output)


def programs():
    for page in PAGES:
        numbers = itertools.count(1)
        for block, following in itertools.pairwise([*blocks(page), None]):
            if block.language in SUFFIXES and not block.file_name:
                name = f"{page_id(page)}_{next(numbers)}"
                output = following.text if following and following.is_output else None
                yield pytest.param(name, block.language, block.text, output, id=name)


def walk_throughs():
    return [page for page in PAGES if any(block.file_name or block.language == "console" for block in blocks(page))]


def fits(printed, shown):
    pattern = ""
    for line in shown.splitlines():
        parts = map(re.escape, line.split("..."))
        pattern += r"(?:.*\n)*" if line == "..." else ".*".join(parts) + "\n"
    return re.fullmatch(pattern, printed) is not None


def test_output_must_fit_what_is_shown():
    assert fits("id: 12\none\ntwo\nend\n", "id: ...\n...\nend\n")
    assert not fits("id: 12\nTraceback\n", "id: ...\n")


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_no_block_is_missed(page):
    assert 2 * len(list(blocks(page))) == len(re.findall("^```", page.read_text(), re.MULTILINE))


def test_blocks_are_found_in_every_language():
    assert {program.values[1] for program in programs()} == set(SUFFIXES)


@pytest.mark.parametrize(("name", "language", "code", "output"), list(programs()))
def test_a_program_runs_and_prints_what_is_shown(name, language, code, output, root):
    commit(root, SAMPLE)
    source = root.parent / (name + SUFFIXES[language])
    source.write_text(code)
    (root.parent / "node_modules").symlink_to(REPOSITORY / "node_modules")
    command = [INTERPRETERS[language], source] if language in INTERPRETERS else [c_program(source)]
    ended = run(*command, cwd=root)
    assert "Traceback" not in ended.stderr
    assert output is None or fits(ended.stdout, output), ended.stdout


@pytest.mark.parametrize("page", walk_throughs(), ids=page_id)
def test_a_walk_through_goes_as_shown(page, root):
    commit(root, SAMPLE)
    (root / "node_modules").symlink_to(REPOSITORY / "node_modules")
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for block in blocks(page):
        if block.file_name:
            put(root, {block.file_name: block.text})
        elif block.language == "console":
            lines = block.text.splitlines(keepends=True)
            script = "".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
            shown = "".join(line for line in lines if not line.startswith("$ "))
            # A terminal shows both streams, and some commands are meant to fail.
            printed = run("bash", "-c", f"exec 2>&1\n{script}true", cwd=root, env=environment).stdout
            assert fits(printed, shown), f"{script}\n{printed}"


def prose(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives to the page's headings. It numbers a heading that is repeated."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        candidates = (f"{anchor}-{number}" if number else anchor for number in itertools.count())
        found.add(next(candidate for candidate in candidates if candidate not in found))
    return found


def links(page):
    """Each relative link as it is written, with the file that it leads to and its anchor."""
    for link in re.findall(r"\]\(([^):\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


def test_a_missing_file_and_a_missing_anchor_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `kit`'s tools\n[a](#a-kits-tools) [b](page.md#gone) [c](gone.md) [d](https://example.com)\n")
    assert broken_links(page) == ["page.md#gone", "gone.md"]


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    index = REPOSITORY / "docs/README.md"
    assert set(REPOSITORY.glob("docs/**/*.md")) - {file for _, file, _ in links(index)} == {index}
