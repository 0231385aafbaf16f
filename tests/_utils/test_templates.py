import jinja2
import pytest

from costtogo._utils.templates import render_template


@pytest.fixture
def render_source(monkeypatch):
    """A function that renders the source of a template under a given file name."""

    def render_as(name, source, **values):
        monkeypatch.setattr("jinja2.PackageLoader", lambda package: jinja2.DictLoader({name: source}))
        return render_template(name, **values)

    return render_as


@pytest.mark.parametrize(("name", "expected"), [("page.html", "a &lt; b"), ("header.h", "a < b")])
def test_only_html_is_escaped(render_source, name, expected):
    assert render_source(name, "{{ text }}", text="a < b") == expected


def test_c_string_escapes_quotes_trigraphs_and_other_bytes(render_source):
    literal = render_source("header.h", "{{ text | c_string }}", text='T"??/é\n1')
    assert literal == r'"T\042\077\077\057\303\251\0121"'


def test_missing_value_is_an_error(render_source):
    with pytest.raises(jinja2.UndefinedError):
        render_source("header.h", "{{ name }}")
