"""A huge argument is repaired and explained as a small one is, and refusing it takes little memory."""

import json
import sys

import pytest
from support.programs import run
from toolhaft import Toolkit

INTEGERS = {"type": "array", "items": {"type": "integer"}}
ROW = {
    "type": "object",
    "properties": {"id": {"type": "integer"}, "note": {"type": "string"}},
    "required": ["id"],
    "additionalProperties": False,
}
ROWS = {"anyOf": [{"type": "array", "items": ROW, "minItems": 9000}, {"type": "null"}]}

REFUSE = """
import json, resource, sys
from toolhaft import Toolkit

kit = Toolkit()
kit.tool(lambda a: 1, name="take", input_schema={"type": "object", "properties": {"a": json.loads(sys.argv[1])}})
text = json.dumps({"a": eval(sys.argv[2])})
# The same text is parsed by a call that fails at once, which sets the mark to beat.
kit.tool(lambda a: 1, name="parse", input_schema={"type": "object", "required": ["absent"]})
kit.call("parse", text)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(kit.call("take", text).error.code, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (INTEGERS, "[True] * 200_000"),
        ({"type": "array", "items": INTEGERS}, "[[True] * 500] * 400"),
        (ROWS, "[{}] * 200_000"),
        (ROW, "dict.fromkeys(range(200_000), 0)"),
        ({"additionalProperties": ROW}, "dict.fromkeys(range(200_000), 0)"),
    ],
    ids=["list", "nested", "union", "unknown names", "map"],
)
def test_refusing_takes_little_more_memory_than_parsing(schema, value):
    code, kib = run(sys.executable, "-c", REFUSE, json.dumps(schema), value).stdout.split()
    assert code == "invalid_arguments" and int(kib) < 30 * 1024


def call(schema, value):
    kit = Toolkit()
    fields = {"a": schema, "flag": {"type": "boolean"}}
    kit.tool(lambda **given: given, name="take", input_schema={"type": "object", "properties": fields})
    return kit.call("take", {"a": value, "flag": "true"})


def test_every_part_is_repaired_and_keeps_its_place():
    rows = [{"id": str(number), "note": None} for number in range(9000)]
    assert call(ROWS, rows).value == {"a": [{"id": number} for number in range(9000)], "flag": True}
    pair = {"type": "array", "prefixItems": [{"type": "string"}, INTEGERS], "items": {"type": "integer"}}
    numbers = list(range(12_000))
    assert call(pair, ["1", list(map(str, numbers)), *map(str, numbers)]).value["a"] == ["1", numbers, *numbers]


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (
            ROWS,
            [{"id": 1}] * 9000 + [{"id": 1, "nte": ""}],
            "`a[9000].nte` is not a known name. Did you mean `note`?",
        ),
        (
            {"items": INTEGERS},
            [[1] * 6000] * 2 + [[1] * 7000 + ["x"]],
            "`a[2][7000]` must be an integer, not a string.",
        ),
        (ROW | {"additionalProperties": INTEGERS}, {"b": [1] * 6000}, "`a.id` is required."),
        (INTEGERS | {"maxItems": 11_000}, [1] * 12_000, "more than 11000 items"),
        (ROWS, [{"id": 1}] * 8000, "less than 9000 items"),
    ],
    ids=["last item", "nested", "required", "too long", "too short"],
)
def test_the_fault_is_named_wherever_it_lies(schema, value, message):
    assert message in call(schema, value).text
