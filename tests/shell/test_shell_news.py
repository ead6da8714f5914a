"""A caller hears once that its background job has ended, and `ps` can wait for a line of a job's output."""

import asyncio
import time

import pytest
from support.processes import eventually
from toolhaft import Toolkit, _drive

WAITING = "until test -e go; do sleep 0.02; done"


def start(kit, command, **others):
    value = kit.call("cmd", {"command": command, "timeout": 0.05, **others}).value
    assert value["status"] == "running"
    return value["id"]


def end_jobs(kit, root):
    (root / "go").touch()
    eventually(lambda: not kit.jobs())


def ping() -> str:
    return "pong"


@pytest.mark.parametrize("call", [("ping", {}), ("read", {"path": "go"}), ("read", {"path": "absent"}), ("ps", {})])
def test_the_next_result_tells_of_the_end_once(make_kit, root, call):
    kit = make_kit(tools=[ping], announce_jobs=True)
    job = start(kit, f"{WAITING}; exit 7")
    assert kit.call("ping", {}).text == "pong"
    end_jobs(kit, root)
    told, later = kit.call(*call), kit.call(*call)
    assert told.text == f"{later.text.rstrip()}\n[Background job {job} has ended: failed, exit code 7.]"
    assert told.value == later.value


def test_by_default_only_a_built_in_tool_tells_of_the_end_and_no_event_does(make_kit, root):
    events = []
    kit = make_kit(tools=[ping], on_event=events.append)
    job = start(kit, WAITING)
    end_jobs(kit, root)
    assert kit.call("ping", {}).text == "pong"
    assert f"[Background job {job} has ended" in kit.call("read", {"path": "go"}).text
    kit.close()
    assert events == []


@pytest.fixture
def slow_events(monkeypatch):
    """Events leave the core slowly, as on a loaded machine, and `close` has the time to wait for them."""
    deliver = _drive.deliver
    monkeypatch.setattr(_drive, "deliver", lambda *arguments: time.sleep(0.02) or deliver(*arguments))
    monkeypatch.setattr("toolhaft._listening.CLOSING_SECONDS", 60)


@pytest.mark.parametrize("way", ["sync", "async", "after its loop has ended"])
def test_a_jobs_last_events_are_heard_before_close_returns(make_kit, root, slow_events, way):
    events = []
    kit = make_kit(on_event=events.append, announce_jobs=True)
    command = f"{WAITING}; for n in $(seq 20); do echo $n; echo $n >&2; sleep 0.002; done"
    arguments = {"command": command, "timeout": 0.05}

    async def on_one_loop():
        await kit.acall("cmd", arguments)
        end_jobs(kit, root)
        await kit.aclose()
        return list(events)

    if way == "async":
        heard = asyncio.run(on_one_loop())
    else:
        if way == "sync":
            kit.call("cmd", arguments)
        else:
            asyncio.run(kit.acall("cmd", arguments))
        end_jobs(kit, root)
        kit.close()
        heard = list(events)
    assert "".join(event.text for event in heard if event.stream == "stderr").split() == [*map(str, range(1, 21))]
    assert heard[-1].type == "job_ended"


@pytest.mark.parametrize("outer_asks", [True, False])
def test_the_kit_that_listens_decides_whether_it_gets_the_event(make_kit, root, slow_events, outer_asks):
    events, inner = [], make_kit(announce_jobs=not outer_asks)
    with Toolkit(on_event=events.append, announce_jobs=outer_asks) as outer:
        outer.mount(inner)
        start(outer, WAITING)
        end_jobs(inner, root)
    assert [event.type for event in events] == ["job_ended"] * outer_asks


def test_only_its_own_caller_is_told_and_not_inside_another_tool(make_kit, root):
    kit = make_kit(tools=[ping], announce_jobs=True)
    kit.register(lambda: kit.call("ping", {}).text.upper(), name="outer")
    job = start(kit.bind(user_id="a"), WAITING)
    end_jobs(kit, root)
    assert kit.bind(user_id="b").call("ping", {}).text == kit.call("ping", {}).text == "pong"
    assert (
        kit.bind(user_id="a").call("outer", {}).text
        == f"PONG\n[Background job {job} has ended: succeeded, exit code 0.]"
    )


@pytest.mark.parametrize("seen_by", [{"id": None, "wait": 30}, {"kill": None}])
def test_an_end_that_ps_has_shown_is_not_told_again(make_kit, root, seen_by):
    kit = make_kit(tools=[ping], announce_jobs=True)
    job = start(kit, WAITING)
    (root / "go").touch()
    assert "Background job" not in kit.call("ps", {key: value or job for key, value in seen_by.items()}).text
    assert kit.call("ping", {}).text == "pong"


def test_a_mounted_kits_job_is_told_of_too(kit, root):
    with Toolkit(tools=[ping], announce_jobs=True) as outer:
        outer.mount(kit)
        job = start(outer, WAITING)
        end_jobs(kit, root)
        assert job in outer.call("ping", {}).text


def test_news_keeps_within_the_limit_and_none_is_lost(make_kit, root):
    kit = make_kit(tools={"long": lambda: "x" * 5000}, limits={"output_bytes": 700}, announce_jobs=True)
    jobs = [start(kit, WAITING) for _ in range(5)]
    end_jobs(kit, root)
    texts = [kit.call("long", {}).text for _ in range(6)]
    assert max(map(len, texts)) <= 700
    assert ["".join(texts).count(job) for job in jobs] == [1] * 5


def test_the_host_gets_an_event_for_a_background_job_alone(make_kit, root):
    events = []
    kit = make_kit(on_event=lambda event: event.type == "job_ended" and events.append(event), announce_jobs=True)
    kit.call("cmd", {"command": "true"})
    job = start(kit, f"{WAITING}; exit 7")
    end_jobs(kit, root)
    eventually(lambda: events)
    assert [(event.job_id, event.status, event.exit_code) for event in events] == [(job, "failed", 7)]


@pytest.mark.parametrize(
    "command",
    [
        "sleep 0.2; echo listening on 80; sleep 60",
        "echo listening on 80 >&2; sleep 60",
        "printf 'listen'; sleep 0.3; printf 'ing on 80'; sleep 60",
        "seq 300000; printf '\\033[1mlistening\\033[0m on 80\\r\\n'; seq 300000; sleep 60",
        "(sleep 0.3; echo listening on 80; sleep 60) &",
    ],
)
@pytest.mark.parametrize("form", ["id", "logs"])
def test_until_returns_at_a_match(kit, command, form):
    job = kit.call("cmd", {"command": command, "timeout": 0.1}).value["id"]
    outcome = kit.call("ps", {form: job, "until": r"^listening on \d+$", "wait": 50})
    assert outcome.value["matched"]
    assert outcome.text.startswith("[`until` matched: listening on 80]\n")
    assert kit.jobs()


@pytest.mark.parametrize(
    ("command", "wait", "status"), [("sleep 0.3; exit 2", 50, "failed"), ("sleep 60", 0.2, "running")]
)
def test_until_says_that_nothing_matched(kit, command, wait, status):
    outcome = kit.call("ps", {"id": start(kit, command), "until": "ready", "wait": wait})
    assert (outcome.value["matched"], outcome.value["status"]) == (False, status)
    assert "No line of its output has matched" in outcome.text


def test_until_looks_only_after_a_cursor(kit):
    job = start(kit, "echo ready; sleep 60")
    cursor = kit.call("ps", {"logs": job, "until": "ready"}).value["cursor"]
    assert not kit.call("ps", {"logs": job, "since": cursor, "until": "ready", "wait": 0.1}).value["matched"]


@pytest.mark.parametrize("arguments", [{"id": "any", "until": "(", "wait": 1}, {"until": "ready", "wait": 0}])
def test_until_needs_a_valid_pattern_and_a_job(kit, arguments):
    assert kit.call("ps", arguments).error.code == "invalid_arguments"


@pytest.mark.parametrize("keeps_state", [True, False])
def test_with_a_lasting_shell_the_end_of_what_was_left_running_is_told_too(make_kit, root, keeps_state):
    kit = make_kit(tools=[ping], announce_jobs=True, keep_shell_state=keeps_state)
    job = kit.call("cmd", {"command": f"({WAITING}) &"}).value["id"]
    assert "Background job" not in kit.call("ps", {"id": job}).text
    end_jobs(kit, root)
    news = f"\n[Background job {job} has ended: the processes that it left running are gone.]" if keeps_state else ""
    assert [kit.call("ping", {}).text for _ in range(2)] == [f"pong{news}", "pong"]
