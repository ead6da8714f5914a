"""The limits in docs/reference/storage.md."""

import pytest
from refusals import KIB, MIB, check
from storage.test_images import COSTLY
from toolhaft import Toolkit

NAMED = {
    "bytes": 256 * KIB,
    "nesting": "100 deep",
    "attributes": 200,
    "a long entity": 2 * MIB,
    "uses": "too many shapes",
    "a filter's region": "pixels of layers",
    "overdraw": "too long to paint",
}


def draw(**arguments):
    return Toolkit(toolsets=["images"]).call("generate_image", arguments).error


@pytest.mark.parametrize("kind", NAMED)
def test_a_drawing(kind):
    check(draw(svg_code=COSTLY[kind]), "too_large", NAMED[kind])


def test_a_description():
    check(draw(description="a" * 20_001), "too_large", 20_000)


@pytest.mark.parametrize("side", ["width", "height"])
def test_a_side(side):
    check(draw(**{side: 4097}), "invalid_arguments", side, 4096)
