"""Drawing a document as HTML."""

import functools
from typing import TYPE_CHECKING

from chidu.core.language import Phrase
from chidu.report.document import Document

if TYPE_CHECKING:
    import jinja2


def as_fragment(document: Document) -> str:
    """For a notebook: no script, and styles that touch nothing outside it."""
    return _templates().get_template("fragment.html").render(document=document)


def as_page(document: Document) -> str:
    """One file that loads nothing and runs nothing."""
    return _templates().get_template("page.html").render(document=document)


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("chidu.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda part: type(part).__name__
    templates.globals["words"] = {"all": Phrase("All", "全部"), "more": Phrase("Details", "详情")}
    return templates
