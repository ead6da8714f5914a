"""Each framework's example pauses, resumes, shows its change and leaves the repository as it was."""

import runpy
import sys

import pytest
from support.builds import REPOSITORY
from support.files import snapshot
from support.programs import commit

FOLDER = REPOSITORY / "examples/frameworks"
QUESTIONS = {
    "pydantic_ai": "Change README.md?\n\n--- a/README.md",
    "openai_agents": "Change README.md?\n\n--- a/README.md",
    "langchain": "Change README.md?\n\n--- a/README.md",
    "deepagents": "echo Reviewed.",
}


@pytest.mark.parametrize("framework", QUESTIONS)
def test_an_example_is_approved_and_undone(framework, root, monkeypatch, capsys):
    commit(root, {"README.md": "# Sample\n"})
    before = snapshot(root, skip=[".git"])
    # The example runs in this process, which has imported its framework already.
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", ["example", str(root)])
    runpy.run_path(str(FOLDER / f"with_{framework}.py"), run_name="__main__")

    asked, changed = capsys.readouterr().out.split("Done.\n")
    assert QUESTIONS[framework] in asked
    assert "\n+Reviewed.\n # Sample\n" in changed
    assert snapshot(root, skip=[".git"]) == before
