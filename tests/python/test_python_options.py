"""An option that cannot be honoured is an error, and is never dropped."""

import re

import pytest
from pydantic import SecretStr
from toolhaft import BaseTool, SetupError, Toolkit, create_tool_context, tool


def generator(*_):
    yield False


class Foreign(BaseTool):
    needs_approval = True

    async def call(self, ctx):
        return "ran"


class ForeignInstance(Foreign):
    def __init__(self):
        self.needs_approval = True


REFUSED = {
    "ask as a function": lambda: Toolkit(ask=lambda _: True),
    "ask as a string": lambda: Toolkit(ask="write"),
    "a pattern as a glob": lambda: Toolkit(deny_paths={re.compile(r"\.key$")}),
    "a token that would become stars": lambda: Toolkit(http_token=SecretStr("s3cret")),
    "a truthy string": lambda: Toolkit(read_only="false"),
    "a hook with no list": lambda: Toolkit(hooks={"before": print}),
    "hooks with no stage": lambda: Toolkit(hooks=[print]),
    "a generator as a hook": lambda: Toolkit(hooks={"before": [generator]}),
    "a misspelt option": lambda: Toolkit().tool(lambda: 1, name="a", needs_approval=True),
    "inline as a string": lambda: Toolkit().tool(lambda: 1, name="a", inline="no"),
    "another library's guard": lambda: Toolkit(None, [Foreign]),
    "a guard that a constructor sets": lambda: Toolkit(None, [ForeignInstance]),
    "a principal as a dict": lambda: Toolkit().bind(principal={"admin": False}),
    "a principal as a function": lambda: Toolkit().bind(principal=list),
    "credentials as a dict": lambda: Toolkit().bind(credentials={}),
    "a listener as a list": lambda: Toolkit().bind(on_event=[]),
    "resources as a list": lambda: Toolkit().bind(resources=["db"]),
    "a prefix as a flag": lambda: Toolkit().mount(Toolkit(), prefix=False),
    "wait as a string": lambda: Toolkit().serve(port=0, wait="no"),
    "enable_write as a string": lambda: create_tool_context(enable_write="false"),
}


@pytest.mark.parametrize("attempt", REFUSED.values(), ids=REFUSED)
def test_it_is_refused(attempt):
    with pytest.raises(SetupError):
        attempt()


def test_a_function_that_is_falsy_is_still_called():
    class Recorder(list):
        def __call__(self, request):
            self.append(request.tool)
            return True

    kit = Toolkit(approver=(asked := Recorder()))
    kit.tool(lambda: 1, name="one", approval=True)
    assert (kit.run("one"), asked) == (1, ["one"])


def test_none_does_not_take_away_a_tools_own_permission():
    kit = Toolkit()
    kit.tool(tool(lambda: 1, permission="admin"), name="one", permission=None)
    assert kit.bind(principal=["admin"]).run("one") == 1


def test_an_instance_may_call_itself_destructive():
    class Drop(BaseTool):
        def __init__(self):
            self.destructive = True

        async def call(self, ctx):
            return "dropped"

    assert Toolkit(None, [Drop], read_only=True).definitions() == []


def test_harmless_ways_to_give_options_are_taken():
    kit = Toolkit(None, {"db": lambda ctx: ctx.resource("db")}, hooks=(), resources=[("db", 1)])
    assert kit.bind(resources=[], on_event=False).run("db") == 1


def test_a_tool_may_have_members_of_its_own_that_look_like_guards():
    class Pay(BaseTool):
        def __init__(self):
            self.destructive = ["refund"]

        def requires_approval(self, cents):
            return cents > 100

        async def call(self, ctx, cents: int):
            if self.requires_approval(cents):
                await ctx.request_human_approval("Pay?")
            return "paid"

    kit = Toolkit(None, {"pay": Pay})
    kit.register(type("Both", (Foreign,), {"approval": True}), name="both")
    assert kit.run("pay", cents=1) == "paid"
    assert [kit.call("pay", {"cents": 101}).error.code, kit.call("both").error.code] == ["denied"] * 2
