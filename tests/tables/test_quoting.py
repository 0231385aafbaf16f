import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from costtogo.tables.quoting import join_open_chunks, repair_quotes

ROWS = st.lists(st.lists(st.text('a,"\n ', max_size=5), min_size=2, max_size=3), min_size=1, max_size=5)


def format_csv(rows):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(rows)
    return file.getvalue()


def parse_csv(text):
    return list(csv.reader(io.StringIO(text), strict=True))


@settings(max_examples=300)
@given(ROWS)
def test_valid_csv_is_unchanged(rows):
    text = format_csv(rows)
    assert repair_quotes(text, ",") == text


@settings(max_examples=300)
@given(st.text('a1,"\n ', max_size=30))
def test_repaired_text_is_valid_csv_with_the_same_content(text):
    cells = [cell for row in parse_csv(repair_quotes(text + "\n", ",")) for cell in row]
    assert [c for c in "".join(cells) if c in "a1"] == [c for c in text if c in "a1"]


@settings(max_examples=300)
@given(ROWS, st.integers(0, 20))
def test_chunks_end_between_records(rows, line_count):
    lines = format_csv(rows).splitlines(keepends=True)
    chunks = join_open_chunks(["".join(lines[:line_count]), "".join(lines[line_count:])], ",")
    assert [row for chunk in chunks for row in parse_csv(chunk)] == rows


def test_one_stray_quote_in_a_large_text_changes_only_its_field():
    # In quadratic time, this would exceed the test timeout.
    rows = "1,2,3\n" * 1_000_000
    assert repair_quotes('1,"2,3\n' + rows, ",") == '1,"""2",3\n' + rows
