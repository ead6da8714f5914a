"""Searches, reads and edits a repository's README, checks the edit with `git diff`, and takes it back.

A command then deletes the README, and the same undo takes that back too.

Run: python examples/edit_readme.py REPOSITORY
"""

import shlex
import sys

from toolhaft import Toolkit

STAMP = "[reviewed] "


def stamp(text: str) -> str:
    """Mark a text as reviewed."""
    return STAMP + text


def main(repository: str) -> None:
    with Toolkit("reviewer", [stamp], toolsets=["files", "shell"], roots=[repository], track_commands=True) as kit:
        if kit.run("cmd", command="git diff --numstat")["stdout"]:
            sys.exit("The repository has changes of its own. Commit or stash them first.")
        matches = kit.run("search", pattern=r"\S", glob="{README,Readme,readme}*", limit=1)["matches"]
        if not matches:
            sys.exit("The repository has no README.")
        path = matches[0]["path"]
        page = kit.run("read", path=path, offset=matches[0]["line"], limit=20)
        stamped = kit.run("stamp", text=page["text"])

        mark = kit.checkpoint()
        kit.run("edit", path=path, old_string=page["text"], new_string=stamped, base_hash=page["hash"])
        try:
            diff = kit.run("cmd", command="git diff --numstat --patch --no-ext-diff")["stdout"]
            receipt = kit.call("cmd", {"command": f"rm {shlex.quote(path)}"})
        finally:
            undone = kit.undo(to=mark)

    print(diff)
    print(f"$ rm {path}\n{receipt.text}\n")
    if not diff.startswith(f"1\t1\t{path}\n\n") or STAMP not in diff:
        sys.exit("git did not see exactly the edit.")
    if not undone.ok:
        sys.exit(undone.text)
    print(f"git saw exactly the edit to {path}, and both that and the command are now undone.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
