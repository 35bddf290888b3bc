"""The manual's Markdown files, and what is in them."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("README*.md", "docs/*.md", "examples/*/README.md")
    for path in ROOT.glob(pattern)
)


class Block(NamedTuple):
    language: str
    file: str | None
    """From a fence that opens like ```python title="bot.py"."""
    text: str


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@functools.cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(text_of(page))


def _inline(page, *types):
    return [child for token in _tokens(page) for child in token.children or () if child.type in types]


def blocks(page):
    fences = (it for it in _tokens(page) if it.type in ("fence", "code_block"))
    return [Block(*re.fullmatch(r'(.*?)(?: title="(.+)")?', it.info).groups(), it.content) for it in fences]


def lines_of(script):
    return [line.strip() for line in script.replace("\\\n", " ").splitlines() if line.strip()]


def without_comment(line):
    return re.sub(r"\s+# .*", "", line)


def code_of(page):
    """Each line of a shell block, and each code span."""
    lines = [line for block in blocks(page) if block.language == "sh" for line in lines_of(block.text)]
    return [*map(without_comment, lines), *(span.content for span in _inline(page, "code_inline"))]


def links(page):
    return [it.attrGet("href") or it.attrGet("src") for it in _inline(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    headings = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def table_under(page, heading):
    """The rows of a section's first table, its header included, as lists of cells."""
    table = re.search(rf"^#+ {heading}\n.*?((?:^\|[^\n]*\n)+)", text_of(page), re.MULTILINE | re.DOTALL)[1]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines() if "---" not in row]
