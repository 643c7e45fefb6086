"""The lines of a log of any size and any likely encoding, in bounded memory."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

LONGEST = 2000
"""A longer line comes in overlapping parts, so that no pattern ever sees more than this."""
_OVERLAP = 400
_CHUNK = 1 << 20
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b)\[[0-9;?]{0,40}[A-Za-z]")


def numbered_lines(file: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Each line that is not empty, without colour codes. Only a line feed advances the number."""
    data = file.read(_CHUNK)
    decoder = codecs.getincrementaldecoder(_encoding(data[:4096]))(errors="replace")
    number, rest = 1, ""
    while data:
        # Without its zeros, UTF-16 that a shell appended to a UTF-8 file reads as well.
        text = (rest + decoder.decode(data)).replace("\0", "").replace("\r\n", "\n")
        if "\x1b" in text or "1b[" in text:
            text = _COLOUR.sub("", text)
        *whole, rest = text.split("\n")
        for line in whole:
            if len(line) > LONGEST or "\r" in line:
                yield from ((number, part) for part in _parts(line))
            elif line:
                yield number, line
            number += 1
        if len(rest) > _CHUNK:
            yield from ((number, part) for part in _parts(rest))
            rest = rest[-_OVERLAP:]
        data = file.read(_CHUNK)
    yield from ((number, part) for part in _parts(rest))


def _parts(line: str) -> Iterator[str]:
    for shown in filter(None, line.split("\r")):  # a progress bar redraws itself after each
        for start in range(0, max(1, len(shown) - _OVERLAP), LONGEST - _OVERLAP):
            yield shown[start : start + LONGEST]


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) * 0.4 and min(even, odd) < len(head) * 0.05:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"
