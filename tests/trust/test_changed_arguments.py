"""The model is told when an approver has changed its call."""

import pytest
from toolhaft import Decision, ToolContext, ToolError, Toolkit


def shop(changes, **settings):
    """A kit whose approver lays `changes` over the arguments. None removes one."""

    def approver(request):
        changed = {name: value for name, value in (request.arguments | changes).items() if value is not None}
        return Decision("allow", arguments=changed)

    kit = Toolkit(approver=approver, **settings)

    @kit.tool(approval=True)
    def refund(order: str, cents: int, note: str = "") -> str:
        if cents == 0:
            raise ToolError("there is nothing to refund.")
        return "refunded"

    return kit


ASKED = {"order": "o1", "cents": 900, "note": "late"}
TOLD = "[The approver changed the arguments. In the call that ran, `cents` was {}.]"


def test_the_text_names_what_changed_and_the_value_stays_the_tools():
    outcome = shop({"cents": 500}).call("refund", ASKED)
    assert (outcome.text, outcome.value) == ("refunded\n" + TOLD.format(500), "refunded")


def test_a_failure_says_so_too():
    assert shop({"cents": 0}).call("refund", ASKED).text == "Error: there is nothing to refund.\n" + TOLD.format(0)


def test_an_argument_that_was_removed_is_named():
    assert shop({"note": None}).call("refund", ASKED).text.endswith("`note` was left out.]")


def test_the_same_arguments_are_no_change():
    assert shop({}).call("refund", ASKED).text == "refunded"


def test_an_after_hook_that_rewrites_the_text_does_not_hide_it():
    kit = shop({"cents": 500}, hooks={"after": [lambda ctx, call, outcome: {"text": "done"}]})
    assert kit.call("refund", ASKED).text == "done\n" + TOLD.format(500)


def test_it_reaches_the_model_through_a_mount_and_a_turn():
    outer = Toolkit()
    outer.mount(shop({"cents": 500}))
    turn = outer.handle([{"type": "tool_use", "id": "t1", "name": "refund", "input": ASKED}])
    assert TOLD.format(500) in str(turn.messages)


def test_a_long_value_is_cut_and_a_credential_in_it_is_masked():
    secret = "walnut-" * 200
    kit = shop({"note": f"{secret} and more" + "x" * 100_000}, credentials=lambda ctx, name: secret)

    @kit.tool
    def log_in(ctx: ToolContext) -> None:
        ctx.credentials.resolve_sync("shop")

    kit.run("log_in")
    text = kit.call("refund", ASKED).text
    assert "[redacted] and more" in text and "walnut" not in text and len(text) < 2000


@pytest.mark.parametrize(("path", "code"), [("../outside", "denied"), ("absent", "not_found")])
def test_a_refusal_of_the_changed_call_says_whose_arguments_they_were(root, path, code):
    (root / "a").touch()
    outcome = shop({"path": path}, toolsets=["files"], roots=[root], ask=["delete"]).call("delete", {"path": "a"})
    assert outcome.error.code == code and "the approver changed the arguments" in outcome.text
