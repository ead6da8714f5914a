"""The package is a good guest in its process: threads, fork, Ctrl-C and exit."""

import signal
import subprocess
import sys
import textwrap

import pytest
from support.processes import eventually, marked, new_marker
from support.programs import run

PRELUDE = """
import asyncio, logging, os, signal, sys, threading, time
from toolhaft import Toolkit

# Python leaves SIGINT ignored if it starts that way, as it does under nohup.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Under -X dev, asyncio reports any step that a busy machine has made slow.
logging.getLogger("asyncio").addFilter(lambda record: not record.msg.startswith("Executing"))

kit = Toolkit(toolsets=["files", "shell"])

@kit.tool
def plain(seconds: float = 0):
    open("started", "w").close()
    time.sleep(seconds)
    return os.getpid()

@kit.tool
async def awaiting(seconds: float = 0):
    open("started", "w").close()
    await asyncio.sleep(seconds)
    return os.getpid()
"""


@pytest.fixture
def script(root):
    """In a file, so that no command line holds a marker but the command's own."""

    def write(body):
        (root / "script.py").write_text(PRELUDE + textwrap.dedent(body))
        return [sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning", "script.py"]

    return write


def test_a_plain_call_starts_no_thread_and_takes_no_signal(script, root):
    body = """
    def state():
        return [line for line in open("/proc/self/status").readlines() if line.startswith(("Threads", "SigCgt"))]

    before = state()
    kit.run("plain")
    kit.definitions()
    print(state() == before, len(os.listdir("/proc/self/task")), "pydantic" in sys.modules)
    """
    assert run(*script(body), cwd=root).stdout == "True 1 False\n"


def test_tools_with_plain_hints_import_neither_pydantic_nor_asyncio():
    code = """
    import sys
    from typing import Annotated, Literal
    from toolhaft import ToolContext, Toolkit, tool

    @tool(timeout=5)
    def find(ctx: ToolContext, words: list[Literal["a"]], most: Annotated[int | None, "Cap."] = 3) -> dict:
        '''Find.

        Args:
            words: What.
        '''
        return {"most": most}

    kit = Toolkit("shop", [find])
    turn = kit.handle([{"type": "tool_use", "id": "a", "name": "find", "input": {"words": []}}])
    print(kit.run("find", words=[]), turn.outcomes[0].ok, {"pydantic", "pydantic_core", "asyncio"} & set(sys.modules))
    """
    assert run(sys.executable, "-c", textwrap.dedent(code)).stdout == "{'most': 3} True set()\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_workers_use_the_kit_and_send_back_outcomes_and_errors(script, root, method):
    body = f"""
    import multiprocessing
    from toolhaft import ToolError

    def work(tool):
        assert kit.run("awaiting") == asyncio.run(kit.arun("plain")) == os.getpid()
        return kit.run(tool) if tool == "absent" else kit.call("bash", dict(command=f"echo {{tool}}"))

    if __name__ == "__main__":
        work("parent")
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            print([outcome.value["stdout"] for outcome in pool.map(work, "abc")])
            try:
                pool.apply(work, ["absent"])
            except ToolError as error:
                print(error.code, error.outcome.status)
        work("parent")
    """
    assert run(*script(body), cwd=root).stdout == "['a\\n', 'b\\n', 'c\\n']\nunknown_tool error\n"


def test_a_child_can_call_although_it_was_forked_amid_other_threads_calls(script, root):
    body = """
    def keep_calling(tool):
        while True:
            kit.run(tool)

    for tool in "plain", "awaiting", "tree":
        kit.run(tool)
        threading.Thread(target=keep_calling, args=[tool], daemon=True).start()
    for _ in range(20):
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if kit.run("plain") == kit.run("awaiting") == os.getpid() and kit.call("tree").ok else 1)
        assert os.wait()[1] == 0
    print("done")
    """
    finished = run(*script(body), cwd=root)
    assert (finished.stdout, finished.stderr) == ("done\n", "")


def test_threads_keep_their_own_variables_and_callers_through_nested_calls(script, root):
    body = """
    import contextvars
    from concurrent.futures import ThreadPoolExecutor
    from toolhaft import context

    request, everyone = contextvars.ContextVar("request"), threading.Barrier(8)

    @kit.tool
    def inner():
        everyone.wait(60)
        return [request.get(), context.user_id]

    @kit.tool
    async def middle():
        return await kit.arun("inner")

    @kit.tool
    def outer():
        return kit.run("middle")

    def work(number):
        request.set(number)
        me = kit.bind(user_id=str(number))
        return asyncio.run(me.arun("outer")) if number % 2 else me.run("outer")

    with ThreadPoolExecutor(8) as pool:
        print(list(pool.map(work, range(8))) == [[number, str(number)] for number in range(8)])
    """
    finished = run(*script(body), cwd=root)
    assert (finished.stdout, finished.stderr) == ("True\n", "")


def test_dropped_kits_and_contexts_are_collected_with_their_descriptors(script, root):
    body = """
    import gc, weakref
    from toolhaft import BaseTool, create_tool_context, tool

    class Lasting(BaseTool):
        async def call(self, ctx):
            raise KeyError

    lasting, free = Lasting(), tool(lambda: 1, name="free")

    def use():
        own, ctx = Toolkit("own", [lasting, free], toolsets=["shell"]), create_tool_context(timeout=600)
        own.call("Lasting"), own.run("free"), own.run("bash", command="true"), ctx.call("tree")
        return weakref.ref(own), weakref.ref(own._handle), weakref.ref(ctx._handle)

    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    use()
    before, references = held(), [reference for _ in range(10) for reference in use()]
    signal.alarm(60)
    while held() > before or any(reference() for reference in references):
        time.sleep(0.02)
    print("collected")
    """
    finished = run(*script(body), cwd=root)
    assert (finished.stdout, finished.stderr) == ("collected\n", "")


def test_a_forked_child_can_use_the_kit_and_leaves_its_parents_jobs_alone(script, root):
    body = """
    def use_everything():
        assert kit.run("awaiting") == asyncio.run(kit.arun("plain")) == os.getpid()
        kit.run("write", path="mine", content=str(os.getpid()))
        assert kit.run("bash", command="cat mine")["stdout"] == str(os.getpid())

    use_everything()
    job = kit.run("bash", command="sleep 120", timeout=0.05)["id"]
    if os.fork() == 0:
        signal.alarm(60)
        use_everything()
        kit.close()
        sys.exit(7)
    print(os.waitstatus_to_exitcode(os.wait()[1]), kit.run("ps", id=job)["status"])
    use_everything()
    """
    assert run(*script(body), cwd=root).stdout == "7 running\n"


def test_a_child_forked_inside_a_tool_can_use_the_kit(script, root):
    body = """
    @kit.tool
    def forking():
        if os.fork() == 0:
            os._exit(7 if kit.call("tree").ok else 1)
        return os.waitstatus_to_exitcode(os.wait()[1])

    print(kit.run("forking"))
    """
    assert run(*script(body), cwd=root).stdout == "7\n"


@pytest.mark.parametrize("way", ["kit.call(*call)", "asyncio.run(kit.acall(*call))", "kit.handle([use])"])
@pytest.mark.parametrize("tool", ["plain", "awaiting", "bash"])
def test_ctrl_c_interrupts_a_call_and_the_kit_still_works(script, root, way, tool):
    marker = new_marker()
    arguments = {"command": f"touch started; sleep {marker}", "timeout": 0} if tool == "bash" else {"seconds": 120}
    body = f"""
    call = {(tool, arguments)!r}
    use = dict(type="tool_use", id="a", name=call[0], input=call[1])
    try:
        {way}
    except KeyboardInterrupt:
        print(kit.run("bash", command="echo interrupted")["stdout"], end="", flush=True)
        sys.stdin.read()
    """
    with subprocess.Popen(script(body), cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            eventually((root / "started").exists)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == b"interrupted\n"
            eventually(lambda: not marked(marker))
            process.stdin.close()
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_the_interpreter_exits_quietly_with_calls_in_flight(script, root):
    marker = new_marker()
    body = f"""
    from pathlib import Path
    calls = [("plain", dict(seconds=600)), ("awaiting", dict(seconds=600)), ("bash", dict(command="sleep {marker}"))]
    for call in calls:
        for way in lambda: kit.call(*call), lambda: asyncio.run(kit.acall(*call)):
            threading.Thread(target=way, daemon=True).start()
            # Python itself warns of a coroutine that has been made and not yet started.
            while call[0] != "bash" and not os.path.exists("started"):
                time.sleep(0.02)
            Path("started").unlink(missing_ok=True)
    while len(kit.run("ps")["jobs"]) < 2:
        time.sleep(0.02)
    sys.exit(5)
    """
    assert run(*script(body), cwd=root, code=5).stderr == ""
    eventually(lambda: not marked(marker))


def test_a_slow_exit_does_not_cancel_the_call_of_a_daemon_thread(root):
    code = """
    import asyncio, atexit, threading, time
    # Exit handlers run in reverse, so this gives the threads time after all of the package's own.
    atexit.register(time.sleep, 0.5)
    from toolhaft import Toolkit

    started = threading.Event()

    async def wait():
        started.set()
        await asyncio.sleep(600)

    kit = Toolkit(None, [wait])
    threading.Thread(target=kit.run, args=["wait"], daemon=True).start()
    started.wait()
    """
    assert run(sys.executable, "-c", textwrap.dedent(code), cwd=root).stderr == ""


def test_closing_is_quiet_about_an_async_tool_that_had_not_begun(script, root):
    body = """
    import gc

    is_blocked, is_queued, is_closed = threading.Event(), threading.Event(), threading.Event()
    loop = kit._handle.functions.loop.get()
    loop.call_soon_threadsafe(lambda: (is_blocked.set(), is_closed.wait(60)))
    is_blocked.wait(60)
    queue = loop.call_soon_threadsafe
    loop.call_soon_threadsafe = lambda *arguments: (queue(*arguments), is_queued.set())

    caller = threading.Thread(target=lambda: print(kit.call("awaiting").error.code))
    caller.start()
    is_queued.wait(60)
    kit.close()
    caller.join()
    is_closed.set()
    for thread in threading.enumerate():
        if thread.name == "toolhaft-loop":
            thread.join()
    gc.collect()
    """
    finished = run(*script(body), cwd=root)
    assert (finished.stdout, finished.stderr) == ("cancelled\n", "")
