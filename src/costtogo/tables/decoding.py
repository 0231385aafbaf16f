"""Turn bytes into text, a chunk of whole lines at a time."""

import io
import re
from collections.abc import Iterator
from typing import IO

from bs4.dammit import EncodingDetector, UnicodeDammit

from costtogo.errors import InputError

#: Large enough to hide the overhead of a block, and small enough to keep several in memory.
CHUNK_SIZE = 2**22
_MAX_LINE_SIZE = 2**24
_BINARY_CHECK_LENGTH = 4096
# Text has almost no control characters, and compressed data have one in ten.
_MAX_CONTROL_FRACTION = 0.02
_NOT_TEXT_MESSAGE = "this is not a text table. Use CSV, Parquet, xlsx, .mat or .npz, with that extension"


def decode_text(data: bytes) -> str:
    """Decode text that has a byte-order mark, or is UTF-8 or Windows-1252."""
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _clean_text(text: str) -> str:
    """Normalize the line ends, and remove padding, end-of-file marks and the byte-order marks of joined files."""
    for character in "\0\x1a\ufeff":
        if character in text:  # Ten times as fast as a replacement that finds nothing.
            text = text.replace(character, "")
    if "\r" in text:
        text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return text if text.endswith("\n") else text + "\n"


def _split_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Split a file after line ends. Each chunk starts with the file's byte-order mark, so it decodes on its own."""
    start = file.read(4)
    pending, encoding = EncodingDetector.strip_byte_order_mark(start)
    byte_order_mark = start.removesuffix(pending)
    line_feed = "\n".encode(encoding or "ascii")
    carriage_return = "\r".encode(encoding or "ascii")
    while data := file.read(CHUNK_SIZE):
        pending += data
        if len(data) < CHUNK_SIZE:
            break
        end = pending.rfind(line_feed)
        if end < 0:
            # A carriage return at the very end may be half of a line end.
            end = pending.rfind(carriage_return, 0, -2 * len(line_feed) + 1)
        if end >= 0:
            yield byte_order_mark + pending[: end + len(line_feed)]
            pending = pending[end + len(line_feed) :]
        if len(pending) > _MAX_LINE_SIZE:
            raise InputError(f"a line is longer than {_MAX_LINE_SIZE >> 20} MiB, so {_NOT_TEXT_MESSAGE}")
    if pending:
        yield byte_order_mark + pending


def read_text_chunks(file: IO[bytes]) -> Iterator[str]:
    """Yield the text of a file in chunks of whole lines, each of which ends with a line feed."""
    for chunk in _split_chunks(file):
        text = _clean_text(decode_text(chunk))
        start = text[:_BINARY_CHECK_LENGTH]
        if len(re.findall(r"[\x01-\x08\x0e-\x19]", start)) > _MAX_CONTROL_FRACTION * len(start):
            raise InputError(_NOT_TEXT_MESSAGE)
        yield text
