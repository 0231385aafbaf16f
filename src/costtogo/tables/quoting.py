"""Tell the quotes that enclose a field from stray ones, such as the inch mark in 2" valve."""

import re
from collections.abc import Iterable, Iterator


def _quote_field(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _spans_records(match: re.Match[str], separator: str) -> bool:
    """Test whether two stray quotes on different lines enclose rows of data: lines of equal width, with a number."""
    text = match.string
    first_end = text.find("\n", match.start(), match.end())
    if first_end < 0:
        return False
    first_line = text[text.rfind("\n", 0, match.start()) + 1 : first_end]
    second_line = text[first_end + 1 : text.index("\n", first_end + 1)]
    fields = match["content"].replace("\n", separator).split(separator)
    has_number = any(re.fullmatch(r" *[-+]?\d[\d.,]*", field) for field in fields)
    return has_number and 0 < first_line.count(separator) == second_line.count(separator)


def repair_quotes(text: str, separator: str) -> str:
    """Rewrite lines as valid CSV, in which each stray quote is part of its field. The time is linear.

    Args:
        text: Whole lines, the last of which ends with a line feed.
        separator: The character between fields.
    """
    if '"' not in text:
        return text
    ends = re.escape(separator) + r"\n"
    padding = "" if separator == " " else " *+"
    pattern = re.compile(
        rf"(?<![^{ends}])(?:"
        # Consecutive valid fields are matched at once, for speed.
        rf'(?P<valid>(?:(?:"(?:[^"\n]++|"")*+"|[^"{ends}]*+)[{ends}])++)'
        rf'|{padding}"(?P<content>(?:[^"]++|"")*+)"{padding}(?=[{ends}])'
        rf"|[^{ends}]++)"
    )

    def repair_match(match: re.Match[str]) -> str:
        if match["valid"]:
            return match["valid"]
        if match["content"] is None:
            return _quote_field(match[0])
        if _spans_records(match, separator):
            return "".join(pattern.sub(repair_match, line + "\n") for line in match[0].split("\n"))[:-1]
        return f'"{match["content"]}"'

    return pattern.sub(repair_match, text)


def _ends_inside_quotes(text: str, separator: str) -> bool:
    """Test whether the last quote that is not escaped stands at the start of a field."""
    end = text.rfind('"') + 1
    while end:
        start = end - 1
        while start and text[start - 1] == '"':
            start -= 1
        if (end - start) % 2:
            preceding = text[max(start - 2, 0) : start]
            return not preceding or preceding.endswith((separator, "\n", separator + " "))
        end = text.rfind('"', 0, start) + 1
    return False


def join_open_chunks(chunks: Iterable[str], separator: str) -> Iterator[str]:
    """Join chunks of lines so that none ends inside a quoted field."""
    pending = []
    for chunk in chunks:
        pending.append(chunk)
        if not _ends_inside_quotes(chunk, separator):
            yield "".join(pending)
            pending.clear()
    if pending:
        yield "".join(pending)
