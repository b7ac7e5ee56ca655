"""Finds the examples in the manual's pages."""

from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    language: str
    code: str
    line: int  # How many lines of the page come before the code.


def examples(page):
    """A page's blocks of code. An indented one is shell, and one marked `text` is no example."""
    found = []
    for token in MarkdownIt().parse(page.read_text()):
        if token.type == "code_block":
            found.append(Block("sh", token.content, token.map[0]))
        elif token.type == "fence" and token.info != "text":
            found.append(Block(token.info, token.content, token.map[0] + 1))
    return found
