"""A password in a variable's URL reaches the command, and no reader of its output."""

import threading

import pytest
from shell_jobs import after_file, background, ended, logged
from support.processes import eventually
from toolhaft import ToolContext

URL = "postgres://app:walnut%2F42@db.invalid/shop"
SHOWN = "postgres://app:[redacted]@db.invalid/shop"


@pytest.fixture(autouse=True)
def database(monkeypatch):
    monkeypatch.setenv("SHOP_DATABASE", URL)


def test_the_command_gets_the_url_and_its_output_is_masked(kit, root):
    value = kit.run("cmd", command="echo $SHOP_DATABASE | tee copy; echo 'login walnut/42' >&2")
    assert (value["stdout"], value["stderr"]) == (f"{SHOWN}\n", "login [redacted]\n")
    assert (root / "copy").read_text() == f"{URL}\n"


@pytest.mark.parametrize("command", ["env", "export -p", "set"])
def test_a_list_of_the_variables_shows_no_password_however_it_is_quoted(make_kit, command):
    kit = make_kit(env={"set": {"QUEUE": "amqp://app:it's$walnut@mq.invalid"}})
    listed = kit.run("cmd", command=f"{command} | grep QUEUE=")["stdout"]
    assert "amqp://app:[redacted]@mq.invalid" in listed


def test_urls_from_the_settings_and_the_call_are_masked_too(make_kit):
    kit = make_kit(env={"set": {"CACHE": "redis://:ab@cache.invalid"}})
    value = kit.run("cmd", command="echo $CACHE $QUEUE ab", env={"QUEUE": "amqp://mq.invalid?password=almond"})
    assert value["stdout"] == "redis://:[redacted]@cache.invalid amqp://mq.invalid?password=[redacted] ab\n"


def test_a_password_that_arrives_in_two_parts_is_never_shown(make_kit, root):
    events = []
    kit = make_kit(on_event=events.append)
    job = background(kit, f"printf 'is waln'; {after_file('go')}; printf '\\033[1mut/42.\\n'")
    assert logged(kit, job, "is") == kit.run("ps", id=job)["stdout"] == "is "
    eventually(lambda: events)
    (root / "go").touch()
    assert ended(kit, job)["stdout"] == kit.run("ps", logs=job)["output"] == "is [redacted].\n"
    eventually(lambda: "".join(event.text for event in events) == "is [redacted].\n")


def test_no_cut_or_page_leaves_a_part_of_a_password(kit):
    job = kit.run("cmd", command="yes walnut/42 | head -n 20000 | tr -d '\\n'")
    assert job["omitted_bytes"] > 0
    assert not {"w", "/"} & set(job["stdout"])
    for cursor in range(10):
        assert set(kit.run("ps", logs=job["id"], since=cursor)["output"]) == set("[redacted]")


def test_the_audit_log_masks_a_urls_password_that_a_command_spells_out(make_kit, tmp_path):
    kit = make_kit(audit_log=tmp_path / "audit")
    kit.run("cmd", command="true walnut/42 --dbpass=almond db://app:pecan/1@db.invalid")
    assert "true [redacted] --dbpass=[redacted] db://[redacted]@db.invalid" in (tmp_path / "audit").read_text()


def test_a_credential_is_masked_for_as_long_as_its_call_or_job_lives(make_kit, root):
    """Each of the others takes so much room that the kit soon has to forget idle callers."""
    kit = make_kit(credentials=lambda ctx, name: "almond-7" if ctx.user_id == "ann" else name * 500_000)

    @kit.tool
    def resolve(ctx: ToolContext) -> None:
        ctx.credentials.resolve_sync("x")

    @kit.tool
    def start(ctx: ToolContext) -> list[str]:
        key = ctx.credentials.resolve_sync("key")
        job = kit.call("cmd", {"command": f"{after_file('go')}; echo $K", "env": {"K": key}, "timeout": 0.001})
        others = threading.Thread(target=lambda: [kit.bind(user_id=str(n)).run("resolve") for n in range(40)])
        others.start()
        others.join()
        return [key, job.value["id"]]

    ann = kit.bind(user_id="ann")
    key, job = ann.run("start")
    (root / "go").touch()
    assert (key, ended(ann, job)["stdout"]) == ("[redacted]", "[redacted]\n")
