"""A picture that a provider would refuse is left out and named, and the rest of the turn goes through."""

import base64
import io
import json
import re

import PIL.Image
import pytest
from toolhaft import Toolkit

CALLS = {
    "anthropic": lambda id: {"type": "tool_use", "id": id, "name": "show", "input": {}},
    "openai": lambda id: {"id": id, "function": {"name": "show", "arguments": "{}"}},
    "openai-responses": lambda id: {"type": "function_call", "call_id": id, "name": "show", "arguments": "{}"},
    "gemini": lambda id: {"functionCall": {"id": id, "name": "show"}},
}
SENT = re.compile(r'"(?:media_type|mimeType)": "([^"]+)"|"data:([^;]+);base64')


def picture(kind="PNG", size=(8, 8), **options):
    PIL.Image.new("RGB", size).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def block(data, mime_type="image/png"):
    return {"type": "image", "mime_type": mime_type, "data": base64.b64encode(data).decode()}


def shown(format, *blocks, calls=1, tool=lambda: "Here."):
    """The messages that answer calls to a tool whose results have these blocks."""

    def attach(ctx, call, outcome):
        outcome.content = list(blocks)

    kit = Toolkit(tools={"show": tool}, hooks={"after": [attach]})
    return kit.handle([CALLS[format](f"c{number}") for number in range(calls)]).messages


def sent(messages):
    return ["".join(found) for found in SENT.findall(json.dumps(messages))]


@pytest.mark.parametrize("format", CALLS)
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_a_picture_goes_under_its_real_type_and_only_if_it_is_whole(format, kind):
    whole = picture(kind)
    bad = [whole[:-8], whole[:10], b"", b"<html>Not found</html>", picture("BMP")]
    messages = shown(format, block(whole, "image/gif"), block(whole, "image/svg+xml"), *map(block, bad))
    assert sent(messages) == [f"image/{kind.lower()}"] * 2
    assert json.dumps(messages).count("(left out: ") == len(bad)


def test_a_jpeg_that_is_cut_short_is_not_saved_by_its_thumbnail():
    with_thumbnail = picture("JPEG", comment=picture("JPEG"))
    assert sent(shown("anthropic", block(with_thumbnail), block(with_thumbnail[:-4]))) == ["image/jpeg"]


@pytest.mark.parametrize(("format", "count"), [("anthropic", 2), ("openai", 1), ("gemini", 0)])
def test_a_gif_goes_to_those_that_take_it(format, count):
    animated = picture("GIF", save_all=True, append_images=[PIL.Image.new("RGB", (8, 8), "red")], duration=50)
    assert sent(shown(format, block(picture("GIF")), block(animated))) == ["image/gif"] * count


@pytest.mark.parametrize(("format", "count"), [("anthropic", 1), ("openai", 3)])
def test_the_limits_on_one_picture_are_the_providers(format, count):
    heavy = picture(size=(1200, 1200), compress_level=0)
    assert (
        len(sent(shown(format, block(picture(size=(8000, 1))), block(picture(size=(1, 8001))), block(heavy)))) == count
    )


@pytest.mark.parametrize(("side", "calls", "count"), [(2000, 101, 100), (2001, 21, 20)])
def test_anthropic_gets_no_more_pictures_in_a_turn_than_it_takes(side, calls, count):
    messages = shown("anthropic", block(picture(size=(side, 1))), calls=calls)
    assert len(sent(messages)) == count
    assert "no more pictures" in messages[0]["content"][-1]["content"]


def test_a_turns_pictures_together_stay_under_the_size_of_a_request():
    messages = shown("gemini", block(picture(size=(1300, 1300), compress_level=0)), calls=3)
    assert len(sent(messages)) == 2 and len(json.dumps(messages)) < 20_000_000


def test_a_pdf_must_be_one():
    pdfs = [base64.b64encode(data).decode() for data in (b"%PDF-1.7", b"<html>", b"")]
    blocks = [{"type": "resource", "uri": "a://b", "mime_type": "application/pdf", "blob": blob} for blob in pdfs]
    assert sent(shown("anthropic", *blocks)) == ["application/pdf"]


def test_anthropic_gets_the_picture_of_a_failure_after_the_results():
    [message] = shown("anthropic", block(picture()), calls=2, tool=lambda: 1 / 0)
    assert [part["type"] for part in message["content"]] == ["tool_result"] * 2 + ["text", "image"] * 2
    assert all(isinstance(part["content"], str) for part in message["content"][:2])


def test_gemini_gets_pictures_in_a_content_of_their_own():
    messages = shown("gemini", block(picture()), calls=2)
    kinds = [[next(iter(part)) for part in message["parts"]] for message in messages]
    assert kinds == [["functionResponse"] * 2, ["text", "inlineData"] * 2]
