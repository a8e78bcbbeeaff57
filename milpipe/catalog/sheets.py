"""A table of text and figures, written for a terminal, Markdown or LaTeX. Names stay text in each."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
    }
)
_MARKDOWN = str.maketrans({char: f"\\{char}" for char in "\\`*_[]#|~$:@"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"})


@dataclass(frozen=True)
class Entry:
    """One cell of a table. It sorts by `number`; `aside` follows it in smaller print."""

    text: str
    number: float | None = None
    aside: str = ""
    marked: bool = False


Line = Sequence[Entry | str]


@dataclass(frozen=True)
class Sheet:
    """A table whose first `n_names` columns are names, and the rest figures. The lines of `foot` sum up `body`."""

    header: Sequence[str]
    body: Sequence[Line]
    n_names: int = 1
    foot: Sequence[Line] = ()
    title: str = ""
    notes: Sequence[str] = ()

    def text(self) -> str:
        lines = aligned(self._lines(printable, "{}*"))
        if self.foot:
            lines.insert(-len(self.foot), lines[1])
        notes = ["", *self.notes] if self.notes else []
        title = [self.title] if self.title else []
        return "".join(f"{printable(line)}\n" for line in title + lines + notes)

    def markdown(self) -> str:
        head, *lines = (f"| {' | '.join(line)} |" for line in self._lines(markdown_text, "**{}**"))
        rule = "|" + ":--|" * self.n_names + "--:|" * (len(self.header) - self.n_names)
        title = [f"**{markdown_text(self.title)}**", ""] if self.title else []
        notes = ["", *(f"- {markdown_text(note)}" for note in self.notes)] if self.notes else []
        return "\n".join([*title, head, rule, *lines, *notes, ""])

    def latex(self) -> str:
        head, *lines = (" & ".join(line) + r" \\" for line in self._lines(_latex_text, r"\textbf{{{}}}"))
        if self.foot:
            lines.insert(-len(self.foot), r"\hline")
        columns = "l" * self.n_names + "r" * (len(self.header) - self.n_names)
        comments = [f"% {_latex_text(remark)}" for remark in (self.title, *self.notes) if remark]
        table = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *lines, r"\hline", r"\end{tabular}"]
        return "\n".join([*comments, *table, ""])

    def _lines(self, escaped: Callable[[str], str], mark: str) -> list[list[str]]:
        def written(entry: Entry | str) -> str:
            if isinstance(entry, str):
                return escaped(entry)
            figure = mark.format(escaped(entry.text)) if entry.marked else escaped(entry.text)
            return f"{figure} {escaped(entry.aside)}".rstrip()

        return [[written(entry) for entry in line] for line in (self.header, *self.body, *self.foot)]


def aligned(lines: list[list[str]], ruled: bool = True) -> list[str]:
    """Align columns for a terminal, by default with a rule under the first line."""
    lines = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if ruled:
        lines.insert(1, ["-" * width for width in widths])
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def printable(text: str) -> str:
    """Replace control characters with spaces."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def markdown_text(text: str) -> str:
    """Escape text so that Markdown shows it as it is."""
    return re.sub(r"(?i)(?<=www)\.", r"\\.", printable(text).translate(_MARKDOWN))  # www. would become a link


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 file" or "2,000 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)
