"""Drawing a document as HTML."""

import functools
from typing import TYPE_CHECKING

from chidu.i18n import Phrase
from chidu.report.document import Document

if TYPE_CHECKING:
    import jinja2


def as_fragment(document: Document) -> str:
    """For a notebook: no script, and styles that touch nothing outside it."""
    return _templates().get_template("fragment.html").render(document=document)


def as_page(document: Document) -> str:
    """One file that loads nothing and runs nothing."""
    return _templates().get_template("page.html").render(document=document)


def template_environment(*packages: str) -> "jinja2.Environment":
    """One that escapes every value. It finds templates in these packages, and then the reports' own."""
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
