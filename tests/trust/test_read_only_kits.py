"""`read_only` hides the host's own tools that say that they write."""

import pytest
from toolhaft import ToolContext, Toolkit


@pytest.mark.parametrize(
    ("hints", "is_offered"),
    [
        ({"destructive": True}, False),
        ({"read_only": False}, False),
        ({"read_only": False, "destructive": False}, False),
        ({"read_only": True, "destructive": True}, False),
        ({"read_only": True}, True),
        ({}, True),
    ],
    ids=str,
)
def test_a_tool_is_offered_and_run_by_its_hints(hints, is_offered):
    runs = []
    kit = Toolkit(read_only=True)
    kit.tool(lambda: runs.append(1), name="work", **hints)

    @kit.tool(read_only=True)
    def relay(ctx: ToolContext) -> bool:
        return ctx.call("work").ok

    assert ("work" in [definition["name"] for definition in kit.definitions()]) == is_offered
    assert kit.call("work").ok == is_offered
    assert kit.run("relay") == is_offered
    assert len(runs) == 2 * is_offered


def test_an_allowlist_does_not_bring_one_back():
    kit = Toolkit(read_only=True, allowlist=["drop"])
    kit.tool(lambda: "dropped", name="drop", destructive=True)
    assert kit.call("drop").error.code == "unknown_tool"
