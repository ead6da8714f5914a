"""A host's or a mounted tool's result that is cut is kept whole, where only its caller can read it."""

import itertools
import re
import sys
from pathlib import Path

import pytest
from toolhaft import Toolkit

TEXT = "".join(f"line {number} é\n" for number in range(20_000))


def report() -> str:
    return TEXT


def kept(outcome):
    return re.search(r"\[The whole result is in (\S+) and ", outcome.text)[1]


def test_the_rest_can_be_read_searched_and_used_in_a_command(make_kit):
    kit = make_kit(tools=[report])
    outcome = kit.call("report", {})
    path = kept(outcome)
    assert len(outcome.text.encode()) <= 30_000
    assert outcome.value == TEXT == Path(path).read_text()
    assert kit.call("read", {"path": path, "offset": 10_001, "limit": 1}).value["text"] == "line 10000 é\n"
    assert kit.call("cmd", {"command": f"wc -l < {path}"}).value["stdout"].strip() == "20000"
    assert kit.call("search", {"path": path, "pattern": "line 777 "}).value["matches"][0]["line"] == 778
    kit.close()
    assert not Path(path).exists()


def test_another_caller_cannot_read_it(make_kit):
    kit = make_kit(tools=[report])
    path = kept(kit.bind(user_id="a").call("report", {}))
    assert kit.bind(user_id="a").call("read", {"path": path}).ok
    assert kit.bind(user_id="b").call("read", {"path": path}).error.code == "denied"


def test_a_mounted_tools_result_is_kept_as_the_outer_kits_hooks_leave_it(make_kit):
    def redact(context, call, outcome):
        outcome.text = outcome.text.replace("line 9999 ", "")
        return outcome

    kit = make_kit(hooks={"after": [redact]})
    kit.mount(Toolkit(tools=[report], limits={"output_bytes": 2000}))
    outcome = kit.call("report", {})
    assert len(outcome.text.encode()) <= 2000
    assert Path(kept(outcome)).read_text() == TEXT.replace("line 9999 ", "")


def test_a_servers_result_is_kept(make_kit):
    program = "import toolhaft\nkit = toolhaft.Toolkit(limits={'output_bytes': 10**6})\n"
    program += "kit.register(lambda: 'x\\n' * 50_000, name='report')\nkit.serve()"
    kit = make_kit(mcp_servers={"big": {"command": sys.executable, "args": ["-c", program], "prefix": ""}})
    assert Path(kept(kit.call("report", {}))).read_text() == "x\n" * 50_000


def test_a_credential_is_masked_in_the_file_too(make_kit):
    kit = make_kit(credentials=lambda context, name: "walnut-secret")

    @kit.tool
    def leak(ctx) -> str:
        return TEXT + ctx.credentials.resolve_sync("key") + TEXT

    assert "walnut-secret" not in Path(kept(kit.call("leak", {}))).read_text()


@pytest.mark.parametrize("settings", [{"toolsets": []}, {"limits": {"output_bytes": 100}}])
def test_with_no_way_to_read_it_or_to_say_so_the_result_is_only_cut(make_kit, settings):
    text = make_kit(tools=[report], **settings).call("report", {}).text
    assert "bytes omitted" in text
    assert "The whole result" not in text


def test_a_caller_keeps_only_its_latest_results(make_kit):
    numbers = itertools.count()
    kit = make_kit(tools={"report": lambda: f"{next(numbers):3000}"}, limits={"output_bytes": 2000})
    other = Path(kept(kit.bind(user_id="other").call("report", {})))
    paths = [Path(kept(kit.call("report", {}))) for _ in range(102)]
    assert [path.exists() for path in paths] == [False] * 2 + [True] * 100
    assert other.exists()
