"""Render a document as HTML."""

import functools
from typing import TYPE_CHECKING

from chidu.i18n import Phrase
from chidu.report.document import Document

if TYPE_CHECKING:
    import jinja2


def as_fragment(document: Document) -> str:
    """Render a document for a notebook, with no script and with styles that affect nothing outside it."""
    return _templates().get_template("fragment.html").render(document=document)


def as_page(document: Document) -> str:
    """Render a document as a self-contained page, which loads nothing and runs no script."""
    return _templates().get_template("page.html").render(document=document)


def template_environment(*packages: str) -> "jinja2.Environment":
    """Create a Jinja environment that escapes every value.

    It looks for templates in these packages, and then among the reports' own.
    """
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(it) for it in (*packages, "chidu.report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.do"],
    )
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.globals["words"] = {"all": Phrase("All", "全部"), "more": Phrase("Details", "详情")}
    return templates


_templates = functools.cache(template_environment)
