"""Writes small PDFs, in the shapes that real producers give them."""

import struct
import zlib

HELVETICA = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"


def stream(data, entries=b"/Filter/FlateDecode", *, compress=zlib.compress):
    packed = compress(data)
    return b"<<%s/Length %d>>stream\n%s\nendstream" % (entries, len(packed), packed)


def lines(*texts):
    """The operators that show each text on a line of its own."""
    return b"BT /F 10 Tf 12 TL " + b" ".join(b"(%s) '" % text.encode("cp1252") for text in texts) + b" ET"


def document(*contents, font=HELVETICA, others=(), resources=b"", page_entries=b"", trailer=b""):
    """A PDF with a page for each content, which is operators or a whole stream. `others` are numbered from 4."""
    first_page = 4 + len(others)
    kids = b" ".join(b"%d 0 R" % (first_page + 2 * index) for index in range(len(contents)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[%s]/Resources<</Font<</F 3 0 R>>%s>>>>" % (kids, resources),
        font,
        *others,
    ]
    for content in contents:
        objects.append(b"<</Type/Page/Parent 2 0 R/Contents %d 0 R%s>>" % (len(objects) + 2, page_entries))
        objects.append(content if content.startswith(b"<<") else stream(content))

    body = bytearray(b"%PDF-1.5\n%\xe2\xe3\xcf\xd3\n")
    index = struct.pack(">BIB", 0, 0, 0)
    for number, content in enumerate(objects, 1):
        index += struct.pack(">BIB", 1, len(body), 0)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    entries = b"/Type/XRef/W[1 4 1]/Size %d/Root 1 0 R/Filter/FlateDecode%s" % (size, trailer)
    return bytes(body) + b"%d 0 obj\n%s\nendobj\nstartxref\n%d\n%%%%EOF\n" % (size, stream(index, entries), len(body))
