"""A task that kills its worker takes no other task with it for long."""

DEADLY = """
import os, time

@kit.task
def deadly() -> None:
    note("deadly", os.getpid())
    os._exit(9)

@kit.task
def sound(ctx: ToolContext, number: int) -> int:
    note("sound", os.getpid())
    time.sleep(0.3)
    return number

@kit.task
def parent(ctx: ToolContext) -> str:
    return child.defer_sync().result_sync()

@kit.task
def child() -> str:
    # This counts workers and not attempts, since a flush that outlasts the lease gives one worker two attempts.
    note("child", os.getpid())
    if len(set(Path("effects").read_text().splitlines())) <= 2:
        os._exit(9)
    return "done"
"""


def deferred(app, calls):
    process = app.python(f"{DEADLY}\nprint(*[handle.id for handle in {calls}])")
    return process.stdout.readline().split()


def work(app):
    """Gives the exit code of one more worker, once it is idle or dead."""
    return app.python(f"{DEADLY}\nkit.work_sync(until_idle=True)").wait(120)


def test_the_tasks_beside_it_succeed_long_before_it_is_given_up(app, kit):
    app.set_lease(0.4)
    deadly, *sound = deferred(app, "[deadly.defer_sync(), sound.defer_sync(1), sound.defer_sync(2)]")
    for _ in range(10):
        assert work(app) == 9
        if all(kit.tasks.get(id).finished_at for id in sound):
            break
    assert [kit.tasks.get(id).status for id in sound] == ["succeeded", "succeeded"]
    assert not kit.tasks.get(deadly).finished_at


def test_a_suspect_that_waits_for_another_lets_it_run(app, kit):
    app.set_lease(0.4)
    [parent] = deferred(app, "[parent.defer_sync()]")
    assert [work(app) for _ in range(3)] == [9, 9, 0]
    assert kit.tasks.handle(parent).result_sync() == "done"
