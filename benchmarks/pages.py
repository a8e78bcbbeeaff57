"""Docs whose tables a script writes. Each stands between `<!-- its name -->` and `<!-- end -->`."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
_MARKED = re.compile(r"(<!-- (?P<name>[^\n]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def names(page):
    return [found["name"] for found in _MARKED.finditer(page.read_text())]


def fill(page, tables):
    """Replace the tables that are given by name, and keep the others."""

    def filled(found):
        return f"{found[1]}\n{tables[found['name']]}\n\n{found[3]}" if found["name"] in tables else found[0]

    page.write_text(_MARKED.sub(filled, page.read_text()))
