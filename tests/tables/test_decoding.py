import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from costtogo.errors import InputError
from costtogo.tables import decoding


def read_text(data):
    return "".join(decoding.read_text_chunks(io.BytesIO(data)))


@settings(max_examples=200)
@given(
    lines=st.lists(st.text("a,é→Δ😀", min_size=1, max_size=6), min_size=1, max_size=8),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    chunk_size=st.integers(1, 20),
)
def test_text_does_not_depend_on_the_chunk_size(lines, encoding, line_end, chunk_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "CHUNK_SIZE", chunk_size)
        assert read_text(line_end.join(lines).encode(encoding)) == "\n".join(lines) + "\n"


def test_windows_1252_with_its_first_accent_in_a_subsequent_chunk():
    text = "plain\n" * 1_000_000 + "café €\n"
    assert read_text(text.encode("cp1252")) == text


def test_padding_is_removed():
    assert read_text(b"a\n1\n" + b"\0" * 400 + b"\x1a") == "a\n1\n"


def test_endless_line_is_refused():
    with pytest.raises(InputError, match="longer than 16 MiB"):
        read_text(b"a" * 2**25)
