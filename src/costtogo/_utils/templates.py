"""Render the files in templates/. In HTML, every value is escaped."""

import string

import jinja2

_C_LITERAL_BYTES = frozenset((string.ascii_letters + string.digits + " _-.()[]").encode())


def _format_c_string(text: str) -> str:
    """Quote `text` for C. Other bytes are octal escapes, so no name can end the string or form a trigraph."""
    characters = (chr(byte) if byte in _C_LITERAL_BYTES else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(characters)}"'


def render_template(template_name: str, **values: object) -> str:
    """Fill a template with `values`. Templates can use the filter `c_string`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("costtogo"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c_string"] = _format_c_string
    return environment.get_template(template_name).render(values)
