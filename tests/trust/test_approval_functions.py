"""A tool's `approval` may be a function, which says for each call whether to ask, and what."""

import asyncio

import pytest
from toolhaft import BaseTool, ToolError, Toolkit


def kit_with(approval, **settings):
    asked = []
    kit = Toolkit(approver=lambda request: asked.append(request.message) is None, **settings)
    kit.tool(lambda amount: amount, name="refund", approval=approval)
    return kit, asked


def test_it_asks_only_about_the_calls_that_it_picks():
    kit, asked = kit_with(lambda given: given["amount"] > 10 and (given["amount"] < 100 or "A {large} refund?"))
    assert [kit.check("refund", {"amount": amount}) for amount in (1, 50)] == ["allow", "ask"]
    assert [kit.run("refund", amount=amount) for amount in (1, 50, 500)] == [1, 50, 500]
    assert asked == ['Call `refund` with {"amount":50}?', "A {large} refund?"]


def test_it_may_be_async_and_sees_what_the_hooks_have_made():
    async def approval(given):
        return f"Refund {given['amount']}?"

    kit, asked = kit_with(approval, hooks={"before": [lambda context, call: {"amount": 7}]})
    assert (asyncio.run(kit.arun("refund", amount=1)), asked) == (7, ["Refund 7?"])


def test_it_sees_the_defaults():
    kit = Toolkit()
    kit.tool(lambda amount=500: amount, name="refund", approval=is_large)
    assert [kit.check("refund", given) for given in ({}, {"amount": 1})] == ["ask", "allow"]


def test_it_cannot_overrule_the_setting_ask():
    kit, asked = kit_with(lambda _: False, ask=["refund"])
    assert (kit.run("refund", amount=1), len(asked)) == (1, 1)


@pytest.mark.parametrize("approval", [lambda _: None, lambda _: "", lambda _: 0, lambda given: given["misspelt"]])
def test_any_other_answer_denies_the_call(approval):
    kit, asked = kit_with(approval)
    outcome = kit.call("refund", {"amount": 1})
    assert (outcome.error.code, asked) == ("denied", [])
    assert outcome.text.startswith("Error: the `approval` function of `refund` ")


def test_a_class_may_have_it_as_a_method():
    class Refund(BaseTool):
        def approval(self, given):
            return given["amount"] > 10

        def call(self, amount: int) -> int:
            return amount

    kit = Toolkit(tools=[Refund])
    assert [kit.call("Refund", {"amount": amount}).ok for amount in (1, 50)] == [True, False]


def is_large(given):
    return given["amount"] > 10


def refund(amount: int) -> int:
    return amount


def test_a_kit_that_has_one_is_not_saved_without_it():
    kit = Toolkit("shop")
    kit.tool(refund, approval=is_large)
    with pytest.raises(ToolError, match="approval"):
        kit.save()
