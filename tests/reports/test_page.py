import base64
import xml.etree.ElementTree

import pytest
from bs4 import BeautifulSoup

from costtogo.reports.page import Section, render_figure, write_page

MARKUP = "<script>alert('&')</script>"


def render_labels(label):
    """Return the texts of an SVG figure that has `label` as its title, as a tick label and in its legend."""

    def draw_bar(axes):
        axes[0].bar([label], [1], label=label)
        axes[0].set_title(label)
        axes[0].legend()

    svg = xml.etree.ElementTree.fromstring(base64.b64decode(render_figure(draw_bar, 1)))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def render_page(directory, text, is_trusted=True):
    path = directory / "report.html"
    write_page(path, text, text, is_trusted, [text], [Section(text, [text], rows=[[text], [1 / 3]])])
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@pytest.mark.parametrize("label", [MARKUP, r"$\cost$ in $", "温度"])
def test_figure_labels_stay_text(label):
    assert render_labels(label).count(label) == 3


def test_page_escapes_markup(tmp_path):
    page = render_page(tmp_path, MARKUP)
    assert {element.text for element in page.select("title, h1, h2, strong, p, th")} == {MARKUP}


def test_table_rounds_floats(tmp_path):
    assert render_page(tmp_path, "text").td.text == "0.33333"


@pytest.mark.parametrize("is_trusted", [True, False])
def test_verdict_style_follows_trust(tmp_path, is_trusted):
    assert bool(render_page(tmp_path, "text", is_trusted).select(".verdict.untrusted")) is not is_trusted


@pytest.mark.parametrize(
    ("label", "expected"), [("a\x00b", r"a\x00b"), ("a\x1bb", r"a\x1bb"), ("a\ufffeb", r"a\ufffeb")]
)
def test_figure_shows_an_invalid_character_as_an_escape(label, expected):
    assert render_labels(label).count(expected) == 3


def test_page_shows_an_invalid_character_as_an_escape(tmp_path):
    assert render_page(tmp_path, "a\x01b\udc80").th.text == r"a\x01b\udc80"
