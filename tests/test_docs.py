"""Every Python, JavaScript, C and C++ block of the manual is a whole program that works, and every link resolves."""

import itertools
import re
import sys

import pytest
from support.builds import REPOSITORY, c_program
from support.programs import commit, run

SUFFIXES = {"python": ".py", "js": ".mjs", "c": ".c", "cpp": ".cpp"}
INTERPRETERS = {"python": sys.executable, "js": "node"}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]


def page_id(page):
    """Such as `docs_reference_python`. It includes the folder, because two folders can have a page of one name."""
    return "_".join(page.relative_to(REPOSITORY).with_suffix("").parts)


def blocks():
    for page in PAGES:
        programs = [block for block in FENCE.findall(page.read_text()) if block[0] in SUFFIXES]
        for number, (language, code) in enumerate(programs, 1):
            name = f"{page_id(page)}_{number}"
            yield pytest.param(name, language, code, id=name)


def test_blocks_are_found_in_every_language():
    assert {block.values[1] for block in blocks()} == set(SUFFIXES)


@pytest.mark.parametrize(("name", "language", "code"), list(blocks()))
def test_a_block_runs_to_its_end(name, language, code, root):
    commit(root, {"README.md": "# Sample\n\nA repository for the documentation's programs.\n"})
    source = root.parent / (name + SUFFIXES[language])
    source.write_text(code)
    (root.parent / "node_modules").symlink_to(REPOSITORY / "node_modules")
    command = [INTERPRETERS[language], source] if language in INTERPRETERS else [c_program(source)]
    assert "Traceback" not in run(*command, cwd=root).stderr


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
