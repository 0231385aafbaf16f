from costtogo._utils.text import format_bullets, format_table


def test_table_aligns_labels_left_and_values_right():
    table = format_table([["name", "value"], ["a", 1 / 3], ["b", -0.0]])
    assert table.splitlines() == ["  name    value", "  a     0.33333", "  b           0"]


def test_bullets_wrap_between_words():
    option = "--" + "long-option-" * 9
    assert format_bullets([f"pass {option}", "next"]).splitlines() == [
        "  - pass",
        f"    {option}",
        "  - next",
    ]
