"""The limits in docs/reference/shell.md, and those of command rules and named sandboxes in security.md there."""

import asyncio
import resource

import pytest
from refusals import KIB, MIB, check
from support.machine import require_backend
from toolhaft import ToolContext, ToolError, Toolkit


def shell(root, **settings):
    return Toolkit(toolsets=["shell"], roots=[str(root)], sandbox={"mode": "off"}, **settings)


ARGUMENTS = {
    "steps": (lambda: {"command": ["true"] * 1001}, 1000),
    "steps in a group": (lambda: {"command": [["true"] * 20_000]}, 1000),
    "command": (lambda: {"command": "(" * (MIB + 1)}, MIB),
    "stdin": (lambda: {"command": "true", "stdin": "a" * (128 * MIB + 1)}, 128 * MIB),
}


@pytest.mark.parametrize("rules", [{}, {"deny": ["touch"]}], ids=["no rules", "rules"])
@pytest.mark.parametrize("case", ARGUMENTS)
def test_an_argument(root, case, rules):
    arguments, limit = ARGUMENTS[case]
    with shell(root, commands=rules) as kit:
        check(kit.call("cmd", arguments()).error, "too_large", limit)
        assert kit.run("ps")["jobs"] == []


def test_nested_steps_that_all_wait_for_each_other_do_not_multiply(root):
    def nested(fields):
        step = ["true"] * 400
        for level in range(40):
            step = {"run": [step, "true"], **fields(level)}
        return step

    ids = [str(level) for level in range(40)]
    plan = [nested(lambda level: {"id": ids[level]}), nested(lambda _: {"after": ids})]
    assert shell(root).check("cmd", {"command": plan}) == "allow"


@pytest.mark.parametrize("line", ["sudo -a " * 100 + "ls", "eval " * 100 + "ls"], ids=["readings", "levels"])
def test_wrappers_past_counting_need_approval(root, line):
    check(shell(root, commands={"deny": ["touch"]}).call("cmd", {"command": line}).error, "denied", "cannot see")


def test_typed_input(root):
    with shell(root) as kit:
        job = kit.run("cmd", command="sleep 120", shell="sh", interactive=True, timeout=0.01)["id"]
        check(kit.call("send", {"id": job, "input": "a" * (MIB + 1)}).error, "too_large", MIB)


@pytest.mark.parametrize(
    ("part", "times", "limit"), [("(", 4097, 4096), ("(", 32 * MIB, 4096), (r"\w{1000}{1000}{1000}", 1, 32 * MIB)]
)
def test_a_pattern_to_wait_for(root, part, times, limit):
    with shell(root) as kit:
        job = kit.run("cmd", command="sleep 120", shell="sh", timeout=0.01)["id"]
        check(kit.call("ps", {"id": job, "until": part * times}).error, "too_large", limit)


@pytest.mark.parametrize(("size", "said"), [(100 * KIB + 1, f"pass {100 * KIB} bytes"), (8 * MIB, "did not hand on")])
def test_a_shells_kept_state(root, size, said):
    with shell(root, keep_shell_state=True) as kit:
        assert said in kit.call("bash", {"command": f"export LARGE=$(printf %0{size}d 0)"}).text
        assert kit.call("bash", {"command": 'test -z "$LARGE"'}).ok


def test_folders_that_a_caller_is_granted(root):
    folders = [root.parent / "outside" / str(number) for number in range(65)]
    for folder in folders:
        folder.mkdir(parents=True)
    sandbox = {"backend": require_backend("bubblewrap"), "on_block": "ask"}
    with Toolkit(toolsets=["shell"], roots=[root], sandbox=sandbox, approver=pytest.fail) as kit:
        check(kit.call("cmd", {"command": "true", "writable": list(map(str, folders))}).error, "too_large", 64)


# Each job's thread has a stack of 2 MiB, which counts although little of it is touched.
@pytest.mark.memory(3072)
def test_live_jobs(root):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 8192:
        pytest.skip("needs 8,192 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, most))

    async def wait():
        await asyncio.sleep(170)

    async def fill(kit):
        # A tool's step makes a job with no process, which costs far less.
        arguments = {"command": [{"tool": "wait"}], "timeout": 0.001}
        for _ in range(1024):
            assert (await kit.acall("cmd", arguments)).value["status"] == "running"
        return await kit.acall("cmd", arguments)

    with shell(root, tools=[wait]) as kit:
        check(asyncio.run(fill(kit)).error, "too_large", 1024)


def test_kill_after(root):
    with shell(root) as kit:
        outcome = kit.call("cmd", {"command": "sleep 120", "shell": "sh", "kill_after": 0.1})
    check(outcome.error, "timeout", "`kill_after` of 0.1 s")


def test_a_flood_is_cut_in_the_result_and_the_log(root):
    with shell(root, limits={"log_bytes": MIB}) as kit:
        result = kit.call("cmd", {"command": f"yes line | head -c {8 * MIB}", "shell": "sh", "timeout": 0})
        assert len(result.text) <= 30_000
        assert result.value["omitted_bytes"] > 8 * MIB - 30_000
        assert "limits.log_bytes" in kit.call("ps", {"logs": result.value["id"], "since": 0}).text


def execute(code, **limits):
    kit = Toolkit(sandboxes={"py": limits}, sandbox={"backend": require_backend("bubblewrap")})

    @kit.tool
    def run(context: ToolContext) -> list[str]:
        result = context.sandboxes["py"].execute(code)
        return [result.status, result.stderr]

    with kit:
        return kit.run("run")


@pytest.mark.parametrize(
    ("code", "limits", "status", "said"),
    [
        ("import time; time.sleep(120)", {"timeout": 0.2}, "timed_out", ""),
        ("while True: print('x' * 999)", {}, "output_limit_exceeded", ""),
        ("bytearray(600 << 20)", {}, "failed", "MemoryError"),
    ],
    ids=["timeout", "output_bytes", "memory_mb"],
)
def test_a_named_sandbox(code, limits, status, said):
    ended, stderr = execute(code, **limits)
    assert (ended, said in stderr) == (status, True), stderr


def test_a_named_sandboxs_code():
    with pytest.raises(ToolError) as refused:
        execute("#" * (16 * MIB + 1))
    check(refused.value, "too_large", 16 * MIB)
