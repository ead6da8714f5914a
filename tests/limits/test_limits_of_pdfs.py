"""The limits on a PDF in docs/reference/files.md."""

import zlib

import pytest
from files.pdf_files import document, lines, stream
from refusals import KIB, MIB, check
from toolhaft import Toolkit

OBJECTS = b"/Type/ObjStm/N 1/First 4/Filter/FlateDecode"


def spaces(mib, entries=b"/Filter/FlateDecode"):
    """A stream that expands to `mib` MiB. Each block of a full flush stands alone, so one can be repeated."""
    compressor = zlib.compressobj(wbits=-15)
    block = compressor.compress(b" " * MIB) + compressor.flush(zlib.Z_FULL_FLUSH)
    return stream(block * mib + compressor.flush(), entries, compress=bytes)


def with_glyph_of(length, text):
    names = stream(b"begincmap 1 beginbfchar <61> <%s> endbfchar endcmap" % (b"0041" * length))
    return document(lines(text), font=b"<</Subtype/Type1/ToUnicode 4 0 R>>", others=[names])


def encrypted(size):
    return document(lines("a"), others=[stream(b"a" * size, OBJECTS, compress=bytes)], trailer=b"/Encrypt<<>>")


CASES = {
    "a page's content": (lambda: document(spaces(65)), 64 * MIB),
    "a page's content, by far": (lambda: document(spaces(4096)), 64 * MIB),
    "a page's text": (lambda: with_glyph_of(4 * KIB, "a" * 1025), 4 * MIB),
    "a page's text, by far": (lambda: with_glyph_of(100 * KIB, "a" * MIB), 4 * MIB),
    "structure": (lambda: document(lines("a"), others=[spaces(65, OBJECTS)]), "structure"),
    "structure, by far": (lambda: document(lines("a"), others=[spaces(40, OBJECTS)] * 100), "structure"),
    "encrypted structure": (lambda: encrypted(512 * KIB + 1), "structure"),
    "linked streams": (lambda: document(lines("a"), others=[stream(b"", b"/First 1 0 R")] * 2001), "structure"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_pdf(root, case):
    make, named = CASES[case]
    (root / "f.pdf").write_bytes(make())
    kit = Toolkit(toolsets=["files"], roots=[root])
    check(kit.call("read", {"path": "f.pdf"}).error, "too_large", named, "with a program")
