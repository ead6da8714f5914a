"""The text of PDFs, and what becomes of those that cannot be read."""

import base64
import random
import re
import zlib

import pytest
from pdf_files import document, lines, stream
from toolhaft import Toolkit

PICTURE = stream(b"\0", b"/Subtype/Image/Width 1/Height 1/Filter/FlateDecode")
TO_UNICODE = stream(
    b"begincmap 1 begincodespacerange <0000> <FFFF> endcodespacerange "
    b"3 beginbfchar <0001> <65E5> <0002> <672C> <0003> <00660069> endbfchar endcmap"
)
COMPOSITE = b"<</Subtype/Type0/Encoding/%s/DescendantFonts[<</W[1[1000 1000 500]]>>]%s>>"
TEX_FONT = b"<</Subtype/Type1/FirstChar 0/Widths[%s]/Encoding<</Differences[12/fi 19/acute]>>>>" % (b"500 " * 128)


@pytest.fixture
def read(kit, root, capfd):
    def read(content, **arguments):
        (root / "a.pdf").write_bytes(content)
        return kit.call("read", {"path": "a.pdf", **arguments})

    yield read
    assert capfd.readouterr() == ("", "")


def shown(operators):
    return b"BT /F 10 Tf %s ET" % operators


def ascii85(data):
    return base64.a85encode(zlib.compress(data)) + b"~>"


TEXTS = {
    "accents": (document(lines("Café €5", "naïve")), "Café €5\nnaïve"),
    "gaps, ligatures and accents as TeX draws them": (
        document(shown(rb"[(\014)20(ne)-330(caf\023)500(e)]TJ 0 -12 Td (next)Tj"), font=TEX_FONT),
        "fine café\nnext",
    ),
    "a map to Unicode": (
        document(
            shown(b"<000100020003>Tj"), font=COMPOSITE % (b"Identity-H", b"/ToUnicode 4 0 R"), others=[TO_UNICODE]
        ),
        "日本fi",
    ),
    "a predefined Japanese encoding": (
        document(shown(b"<93FA967B41>Tj"), font=COMPOSITE % (b"90ms-RKSJ-H", b"")),
        "日本A",
    ),
    "two filters": (
        document(stream(lines("packed"), b"/Filter[/ASCII85Decode/FlateDecode]", compress=ascii85)),
        "packed",
    ),
    "a form": (
        document(b"/X Do", others=[stream(lines("inside"))], resources=b"/XObject<</X 4 0 R>>"),
        "inside",
    ),
    "a filled-in field": (
        document(lines("Name:"), others=[stream(lines("Ada"))], page_entries=b"/Annots[<</AP<</N 4 0 R>>>>]"),
        "Name:\nAda",
    ),
    "a field that the viewer draws": (document(lines("Name:"), page_entries=b"/Annots[<</V(Ada)>>]"), "Name:\nAda"),
    "Hebrew, drawn from the left": (
        document(shown(b"(ab c 12)Tj"), font=b"<</Encoding<</Differences[97/uni05D0/uni05D1/uni05D2]>>>>"),
        "\u05d2 \u05d1\u05d0 12",
    ),
    "replacement text": (document(shown(b"/Span<</ActualText(ti)>>BDC (X)Tj EMC (me)Tj")), "time"),
}


@pytest.mark.parametrize(("content", "expected"), TEXTS.values(), ids=TEXTS)
def test_text_is_extracted(read, content, expected):
    assert read(content).value["text"] == f"--- Page 1 ---\n{expected}\n"


MISSING = {
    "a scan": (document(b"/X Do", others=[PICTURE], resources=b"/XObject<</X 4 0 R>>"), "OCR"),
    "a font with no map": (document(shown(b"<0001>Tj"), font=COMPOSITE % (b"Identity-H", b"")), "does not say"),
    "broken operators": (document(lines("start") + b" (open"), "could not be read"),
    "a broken stream": (document(stream(b"\xff" * 99, compress=bytes)), "could not be read"),
    "deep nesting": (document(b"[" * 100_000), "could not be read"),
    "a form that draws itself": (
        document(b"/X Do", others=[stream(lines("x") + b" /X Do" * 20)], resources=b"/XObject<</X 4 0 R>>"),
        "could not be read",
    ),
}


@pytest.mark.parametrize(("content", "remark"), MISSING.values(), ids=MISSING)
def test_a_page_says_why_text_is_missing(read, content, remark):
    assert remark in read(content).value["text"]


def test_a_pdf_that_has_lost_its_end_says_so(read):
    content = document(lines("first"), lines("second"))
    outcome = read(content[: content.index(b"6 0 obj")])
    assert "first" in outcome.text
    assert "cut short" in outcome.value["note"]


def test_a_damaged_or_locked_pdf_is_refused(read):
    assert "damaged" in read(b"%PDF-1.7\n\0garbage").error.message
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -1/O(%s)/U(%s)>>/ID[(a)(a)]" % (b"o" * 32, b"u" * 32)
    assert "password" in read(document(lines("secret"), trailer=lock)).error.message


def test_a_stream_that_expands_without_bound_is_refused(read):
    spaces = b" " * 80_000_000
    once = zlib.compress(spaces)
    content = document(lines("fine"), stream(once, compress=bytes))
    assert read(content).error.code == "too_large"
    assert "fine" in read(content, pages="1").text
    assert read(document(stream(once, b"/Filter[/FlateDecode/FlateDecode]"))).error.code == "too_large"
    for entries in (b"/Type/ObjStm/N 1/First 4/Filter/FlateDecode", b"/Fil#74er/FlateDecode"):
        assert read(document(lines("a"), others=[stream(once, entries, compress=bytes)])).error.code == "too_large"


def test_a_pdf_past_the_size_limit_is_refused(root, private_state):
    (root / "a.pdf").write_bytes(document(lines("a")) + b"\n" * 5000)
    with Toolkit(toolsets=["files"], roots=[root], limits={"file_bytes": 4000}) as kit:
        assert kit.call("read", {"path": "a.pdf"}).error.code == "too_large"


@pytest.mark.parametrize("limit", [1, 7, 2000])
def test_following_the_notes_gives_every_line_once(root, private_state, limit):
    pages = [[f"page {page} line {line}" for line in range(page * 5)] + ["é" * 700 * page] for page in range(1, 6)]
    (root / "a.pdf").write_bytes(document(*(lines(*page) for page in pages)))
    text, arguments = "", {}
    with Toolkit(toolsets=["files"], roots=[root], limits={"output_bytes": 2000}) as kit:
        while True:
            outcome = kit.call("read", {"path": "a.pdf", "limit": limit, **arguments})
            text += outcome.value["text"]
            if not outcome.value["has_more"]:
                break
            found = re.search(r'Continue with pages "(.+)"(?:,| and) offset (\d+)(?: and column (\d+))?', outcome.text)
            arguments = {"pages": found[1], "offset": int(found[2]), "column": int(found[3] or 1)}
    assert text.splitlines() == [line for n, page in enumerate(pages, 1) for line in [f"--- Page {n} ---", *page]]


def test_tail_gives_the_end_of_the_chosen_pages(read):
    content = document(lines("a", "b"), lines("c", "d"), lines("e"))
    assert read(content, tail=3).value["text"] == "d\n--- Page 3 ---\ne\n"
    assert read(content, tail=1, pages="1-2").value["text"] == "d\n"


def test_random_damage_gives_text_or_a_clear_error(read):
    generator = random.Random(1)
    samples = [content for content, _ in TEXTS.values()]
    for _ in range(300):
        content = bytearray(generator.choice(samples))
        for _ in range(generator.randint(1, 6)):
            at = generator.randrange(9, len(content))
            content[at : at + generator.randint(0, 2)] = generator.choice([b"", b"0", b"-1", b"9" * 12, b"[", b">>"])
        outcome = read(content)
        assert not outcome.error or outcome.error.code in ("unsupported", "too_large"), outcome.text
