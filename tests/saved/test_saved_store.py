"""Names, versions, settings and hashes."""

import asyncio
import contextlib
import sqlite3

import pytest
from saved_scripts import ADD, REFERENCE
from toolhaft import ToolError, Toolkit


def add(left: int, right: int) -> int:
    return left + right


@contextlib.contextmanager
def raising(code, match):
    with pytest.raises(ToolError, match=match) as raised:
        yield
    assert raised.value.code == code


def test_a_kit_is_found_by_its_reference_or_its_parts_and_the_latest_is_the_last_saved(saver):
    for version, name in ("2", "two"), (1, "one"):
        assert Toolkit("sums", {name: add}, namespace="demo", version=version).register() == f"demo/sums:{version}"
    assert Toolkit.load("demo/sums:2").get("two")
    assert Toolkit.load(name="sums", namespace="demo", version=2).get("two")
    assert Toolkit.load("demo/sums").get("one")
    with raising("not_found", "demo/sums:3.*Saved: demo/sums:2, demo/sums:1"):
        Toolkit.load("demo/sums:3")


def test_the_namespace_comes_from_the_environment_and_then_is_default(saver, monkeypatch):
    assert Toolkit("sums", [add]).save() == "default/sums:1"
    monkeypatch.setenv("TOOLHAFT_NAMESPACE", "team")
    assert Toolkit("sums", {"plus": add}).save() == "team/sums:1"
    assert Toolkit.load("sums").get("plus")


def test_the_awaitable_twins_use_the_store_that_is_named(saver):
    async def there_and_back(store):
        reference = await Toolkit("sums", [add], store=store).asave()
        return await (await Toolkit.aload(reference, store=store)).arun("add", left=2, right=3)

    assert asyncio.run(there_and_back(saver.folder / "own.db")) == 5
    assert not saver.store.exists()


def test_other_content_under_the_same_version_is_a_conflict(saver):
    saver.save()
    assert saver.attempt(ADD.replace("+", "-")).startswith(f"conflict: {REFERENCE} is already saved")
    assert Toolkit.load(REFERENCE).run("add", left=2, right=3) == 5


def test_options_and_settings_come_back_and_keywords_replace_settings(saver, root):
    kit = Toolkit("sums", toolsets=["files"], roots=[root], read_only=True)
    kit.register(add, description="Sums.", permission="sum", approval="Add {left}?", read_only=True, output_schema=None)
    reference = kit.save()
    asked = []
    loaded = Toolkit.load(reference, read_only=None, approver=lambda request: not asked.append(request.message))
    assert loaded.definitions() == kit.definitions()
    assert loaded.bind(principal=[]).check("add", {"left": 2, "right": 3}) == "deny"
    assert (loaded.run("add", left=2, right=3), asked) == (5, ["Add 2?"])
    assert not loaded.get("write")
    assert Toolkit.load(reference, read_only=False).get("write")


def test_code_that_was_changed_in_the_store_does_not_run(saver):
    saver.save()
    with contextlib.closing(sqlite3.connect(saver.store)) as store, store:
        store.execute("UPDATE kits SET manifest = replace(manifest, 'left + right', 'left - right')")
    with raising("conflict", 'the tool "add" no longer matches its hash'):
        Toolkit.load(REFERENCE)
