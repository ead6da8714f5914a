"""What a host's tool may return or raise, beyond plain data."""

import asyncio
import base64
import enum
import itertools
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy
import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from toolhaft import BaseTool, SetupError, ToolContext, ToolError, Toolkit

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def handled(kit, name):
    message = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": name, "input": {}}]}
    return kit.handle(message).outcomes[0]


WAYS = {
    "call": lambda kit, name: kit.call(name),
    "acall": lambda kit, name: asyncio.run(kit.acall(name)),
    "handle": handled,
}
each_way = pytest.mark.parametrize("call", WAYS.values(), ids=WAYS)


class Parcel(BaseModel):
    grams: int = Field(serialization_alias="weightInGrams")


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("schema", "fitting", "value"),
    [
        (Parcel, Parcel(grams=5), {"weightInGrams": 5}),
        (list[Parcel], [Parcel(grams=5)], [{"weightInGrams": 5}]),
        (Point, {"x": 1}, {"x": 1}),
        (int | None, 3, 3),
    ],
)
def test_output_schema_takes_a_type(schema, fitting, value):
    kit = Toolkit()
    kit.tool(lambda: fitting, name="fits", output_schema=schema)
    kit.tool(lambda: "text", name="misses", output_schema=schema)
    assert kit.run("fits") == value
    assert kit.call("misses").error.code == "invalid_output"


@pytest.mark.parametrize("schema", ["Parcel", Parcel(grams=1), print, object, [int], 5])
def test_an_output_schema_that_checks_nothing_is_refused(schema):
    with pytest.raises(SetupError, match="output_schema"):
        Toolkit().tool(lambda: 1, name="one", output_schema=schema)


@each_way
def test_a_generator_runs_inside_its_call_and_gives_a_list(call):
    def plain(ctx: ToolContext) -> Iterator[bool]:
        yield ctx.cancelled
        yield ctx.call("one").ok

    async def waiting(ctx: ToolContext) -> AsyncIterator[bool]:
        yield ctx.cancelled
        yield (await ctx.acall("one")).ok

    async def indirect(ctx: ToolContext):
        return waiting(ctx)

    class Styled(BaseTool):
        async def call(self, ctx):
            yield ctx.cancelled
            yield True

    kit = Toolkit(None, {"plain": plain, "waiting": waiting, "indirect": indirect, "styled": Styled, "one": lambda: 1})
    assert [call(kit, name).value for name in ("plain", "waiting", "indirect", "styled")] == [[False, True]] * 4


def test_what_a_generator_returns_comes_last():
    def build():
        yield "compiling"
        return {"warnings": 2}

    assert Toolkit(None, [build]).run("build") == ["compiling", {"warnings": 2}]


def test_a_generator_whose_hint_no_list_could_fit_is_refused():
    def lines() -> str:
        yield "one"

    with pytest.raises(SetupError, match="generator"):
        Toolkit(None, [lines])


def test_a_lazy_result_is_worked_out_inside_its_call():
    assert Toolkit(None, {"lazy": lambda ctx: map(lambda _: ctx.cancelled, [1])}).run("lazy") == [False]  # noqa: C417
    assert Toolkit(None, {"lazy": lambda ctx: itertools.chain(ctx.cancelled for _ in "a")}).run("lazy") == [False]


def test_a_generator_that_fails_or_never_ends_is_no_success():
    def fails():
        yield 1
        raise ToolError("the second table is locked.", "conflict")

    def endless():
        yield from itertools.count()

    kit = Toolkit(None, [fails, endless], limits={"call_timeout": 0.2})
    assert kit.call("fails").error.code == "conflict"
    assert kit.call("endless").error.code == "timeout"


class Stats(BaseModel):
    extra: Any


def test_numpy_values_are_data_at_any_depth():
    def hinted() -> tuple[int, Stats]:
        return numpy.int64(4), Stats(extra=numpy.eye(1))

    def bare():
        day = numpy.datetime64("2024-05-01T00:00:00", "ns")
        return {numpy.int8(1): [numpy.float32(0.5), numpy.True_, day], "model": Stats(extra=numpy.uint8(7))}

    kit = Toolkit(None, {"hinted": hinted, "bare": bare, "nan": lambda: numpy.array([numpy.nan])})
    assert kit.run("hinted") == [4, {"extra": [[1.0]]}]
    assert kit.run("bare") == {"1": [0.5, True, "2024-05-01T00:00:00.000000000"], "model": {"extra": 7}}
    assert kit.call("nan").error.code == "invalid_output"


class Unaliased(Parcel):
    model_config = ConfigDict(serialize_by_alias=False)


def test_a_model_may_turn_its_aliases_off():
    def hinted() -> list[Unaliased]:
        return [Unaliased(grams=1)]

    kit = Toolkit(None, {"hinted": hinted, "bare": lambda: [Unaliased(grams=1), Parcel(grams=2)]})
    assert kit.run("hinted") == [{"grams": 1}]
    assert kit.run("bare") == [{"grams": 1}, {"weightInGrams": 2}]


def test_a_model_that_turns_its_aliases_off_may_be_nested():
    class Crate(BaseModel):
        parcels: list[Unaliased]
        inner: "Crate | None" = None

    def hinted() -> Crate:
        return Crate(parcels=[Unaliased(grams=1)])

    def mixed() -> tuple[Parcel, Unaliased | None]:
        return Parcel(grams=2), None

    kit = Toolkit(None, [hinted, mixed])
    kit.tool(lambda: hinted(), name="bare", output_schema=Crate.model_json_schema())
    assert kit.run("hinted") == kit.run("bare") == {"parcels": [{"grams": 1}], "inner": None}
    assert kit.run("mixed") == [{"weightInGrams": 2}, None]


def test_an_array_with_labels_is_not_given_without_them():
    class Series(numpy.ndarray):
        def keys(self):
            return ["north"]

    assert Toolkit(None, {"sales": lambda: numpy.ones(1).view(Series)}).call("sales").error.code == "invalid_output"


class Letter(BaseModel):
    kind: Literal["letter"] = "letter"
    sender: str = Field(validation_alias=AliasChoices("from", "sender"), serialization_alias="by")
    town: str = Field(validation_alias=AliasPath("address", "town"))


class Shipment(BaseModel):
    items: dict[str, Parcel | Letter] = Field(alias="Items")
    counts: dict[str, int]
    earlier: "Shipment | None" = Field(None, serialization_alias="before")


def test_a_tasks_result_comes_back_whatever_its_aliases(tmp_path):
    letter = Letter.model_validate({"from": "Ann", "address": {"town": "Ely"}})
    first = Shipment(Items={"by": Parcel(grams=1)}, counts={"weightInGrams": 2})
    shipment = Shipment(Items={"a": letter}, counts={}, earlier=first)
    with Toolkit("post", store=f"file:{tmp_path}/store.db") as kit:

        @kit.task
        def ship() -> tuple[Shipment, Unaliased | None]:
            return shipment, None

        @kit.task
        def ship_one() -> Shipment:
            return shipment

        handles = ship.defer_sync(), ship_one.defer_sync()
        kit.work_sync(until_idle=True)
        assert [handle.result_sync() for handle in handles] == [(shipment, None), shipment]


@each_way
def test_a_returned_failure_keeps_its_output_value_and_cause(call, tmp_path):
    def build(ctx: ToolContext) -> dict:
        return ctx.call("cmd", {"command": "echo no compiler; exit 3"})

    async def relay(ctx: ToolContext):
        return await ctx.acall("crash")

    with Toolkit(
        None, {"build": build, "relay": relay, "crash": lambda: 1 / 0}, toolsets=["shell"], roots=[tmp_path]
    ) as kit:
        outcome = call(kit, "build")
        assert (outcome.error.code, outcome.value["exit_code"]) == ("command_failed", 3)
        assert outcome.text.count("no compiler") == outcome.text.count("Error: ") == 1
        assert isinstance(call(kit, "relay").error.cause, ZeroDivisionError)


class Reason(enum.Enum):
    FULL = "warehouse_full"


class SoldOut(ToolError):
    code = "sold_out"


@dataclass
class Missing(ToolError):
    sku: str


class Worded(ToolError):
    def __init__(self):
        pass

    def __str__(self):
        return "in its own words."


@each_way
@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (ToolError("no.", "over_quota"), "over_quota", "no."),
        (ToolError("no.", 402), "402", "no."),
        (ToolError("no.", Reason.FULL), "warehouse_full", "no."),
        (ToolError("no.", None), "failed", "no."),
        (ToolError("no.", "a whole sentence"), "failed", "no."),
        (ToolError("no.", "pending"), "failed", "no."),
        (SoldOut("no."), "sold_out", "no."),
        (Missing("a1"), "failed", "Missing(sku='a1')"),
        (Worded(), "failed", "in its own words."),
    ],
)
def test_a_tool_error_keeps_its_code_and_message(call, error, code, message):
    def fail():
        raise error

    assert call(Toolkit(None, [fail]), "fail").to_dict()["error"] == {"code": code, "message": message}


def test_a_hosts_own_code_survives_the_store(tmp_path):
    with Toolkit("shop", store=f"file:{tmp_path}/store.db") as kit:

        @kit.task
        def order():
            raise SoldOut("none left.")

        handle = order.defer_sync()
        kit.work_sync(until_idle=True)
        assert kit.tasks.get(handle.id).outcome.error.code == "sold_out"


@each_way
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["plain", "waiting", "nested", "hooked"])
def test_an_exit_reaches_the_caller_and_spoils_no_later_call(call, kind, name):
    def plain():
        raise kind

    async def waiting():
        await asyncio.sleep(0)
        raise kind

    async def nested(ctx: ToolContext):
        return await ctx.acall("plain")

    async def hooked():
        await asyncio.sleep(0)

    async def fine():
        return await asyncio.sleep(0, "fine")

    def hook(_, asked):
        if asked.tool == "hooked":
            raise kind

    kit = Toolkit(None, [plain, waiting, nested, hooked, fine], hooks={"before": [hook]})
    with pytest.raises(kind):
        call(kit, name)
    assert call(kit, "fine").value == "fine"


def test_an_exit_in_a_task_fails_that_task_and_not_its_worker(tmp_path):
    with Toolkit("jobs", store=f"file:{tmp_path}/store.db") as kit:
        handles = [
            kit.task(work, name=name).defer_sync() for name, work in [("a", lambda: sys.exit(2)), ("b", lambda: 1)]
        ]
        kit.work_sync(until_idle=True)
        assert [handle.status_sync() for handle in handles] == ["failed", "succeeded"]


def foreign_pictures():
    import agents
    import fastmcp.utilities.types
    import mcp.types
    import PIL.Image
    import pydantic_ai

    data = base64.b64decode(PNG)
    binary = pydantic_ai.BinaryContent(data, media_type="image/png")
    return [
        binary,
        pydantic_ai.ToolReturn("Here.", content=[binary]),
        agents.ToolOutputImage(image_url=f"data:image/png;base64,{PNG}"),
        mcp.types.ImageContent.model_validate({"type": "image", "data": PNG, "mimeType": "image/png"}),
        fastmcp.utilities.types.Image(data=data, format="png"),
        PIL.Image.new("CMYK", (1, 1)),
    ]


def kit_that_gives(picture):
    def hinted():
        return picture

    hinted.__annotations__["return"] = type(picture)
    return Toolkit(None, {"bare": lambda: picture, "hinted": hinted, "nested": lambda: {"it": picture}})


def test_another_librarys_picture_is_a_block_and_never_text():
    for kit in map(kit_that_gives, foreign_pictures()):
        for outcome in kit.call("bare"), kit.call("hinted"):
            assert [block["mime_type"] for block in outcome.content] == ["image/png"]
            assert "iVBOR" not in outcome.text


def test_another_librarys_picture_inside_data_stays_data():
    import mcp.types

    picture = mcp.types.ImageContent.model_validate({"type": "image", "data": PNG, "mimeType": "image/png"})
    assert kit_that_gives(picture).run("nested")["it"]["data"] == PNG
