"""A page as one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
import html
from functools import cache
from importlib import resources

import jinja2
from markupsafe import Markup

from cudnnaudit import __version__
from cudnnaudit.render.pages.blocks import Page
from cudnnaudit.render.terminal import printable

_MOST_ROWS = 2000


def render(page: Page) -> str:
    script = _asset("page.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assets = {"style": Markup(_asset("page.css")), "script": Markup(script), "digest": digest}
    return _template().render(page=page, version=__version__, most_rows=_MOST_ROWS, **assets).lstrip() + "\n"


def render_frame(page: Page) -> str:
    """For a notebook, whose styles and scripts must not meet ours."""
    style = "width: 100%; height: 44rem; border: 0; resize: vertical"
    document = html.escape(render(page))
    return f'<iframe title="cudnnaudit" sandbox="allow-scripts" style="{style}" srcdoc="{document}"></iframe>'


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined, finalize=_harmless
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.from_string(_asset("page.html"))


def _asset(name: str) -> str:
    return (resources.files("cudnnaudit.render.pages") / "templates" / name).read_text("utf-8")


def _harmless(value: object) -> object:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return "\n".join(map(printable, str(value).split("\n"))) if is_plain else value
