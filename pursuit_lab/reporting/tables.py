"""Tables in Markdown, HTML and LaTeX. Every format escapes the names that users supply."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from _pursuit.checks import sanitize_text
from _pursuit.storage import PathLike, write_bytes
from collab_wrappers import Estimate, plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Row = dict[str, str | float | None]
_LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # else parsed as arguments of `\\`
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "≤": r"$\le$"}
)


def _escape_latex(text: str) -> str:
    return sanitize_text(text).translate(_LATEX_ESCAPES)


class Table(NamedTuple):
    """A captioned table of strings. `str(table)` is Markdown."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footnotes: Sequence[str] = ()

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        rows = [[sanitize_text(cell).replace("|", "\\|") for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows)]
        rows.insert(1, ["-" * width for width in widths])
        body = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        return "\n\n".join([sanitize_text(self.caption), body, *map(sanitize_text, self.footnotes)])

    def to_latex(self) -> str:
        """Return a LaTeX `table` environment, which needs the booktabs package."""
        header, *rows = (
            " & ".join(map(_escape_latex, row)) + r" \\" for row in (self.header, *self.rows)
        )
        caption, *footnotes = map(_escape_latex, (self.caption, *self.footnotes))
        lines = [r"\begin{table}", r"\centering\footnotesize", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}", r"\toprule", header]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\par\smallskip{{{footnote}}}" for footnote in footnotes] + [r"\end{table}"]
        return "\n".join(lines) + "\n"


def render_template(name: str, **values: Any) -> str:
    """Return the HTML of `templates/name`, with all `values` escaped."""
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    return jinja2.Environment(loader=loader, autoescape=True).get_template(name).render(values)


class Tabular:
    """Base class of results that display as tables, in a terminal and in a notebook."""

    def tables(self) -> list[Table]:
        """Return the tables, the main one first."""
        raise NotImplementedError

    def figure(self) -> Figure:
        """Return the main figure."""
        raise NotImplementedError

    def to_latex(self) -> str:
        """Return the main table as LaTeX. It needs the booktabs package."""
        return self.tables()[0].to_latex()

    def save_figure(self, path: PathLike) -> None:
        """Write the main figure to `path`, whose suffix selects PDF, SVG or PNG."""
        write_bytes(path, plots.encode_figure(self.figure(), Path(path).suffix[1:] or "png"))

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.tables()))

    def _repr_html_(self) -> str:
        return render_template("tables.html", tables=self.tables())


def flatten_estimates(estimates: Mapping[str, Estimate | None]) -> Row:
    """Return each estimate's mean as `name`, and its 95% half-width as `name_ci95`, or None."""
    row: Row = {}
    for name, estimate in estimates.items():
        row[name] = estimate.mean if estimate else None
        row[f"{name}_ci95"] = estimate.ci95 if estimate else None
    return row


def format_p_value(p_value: float) -> str:
    """Return `p_value` with two significant digits, or "untested" for NaN.

    >>> format_p_value(0.0312), format_p_value(1e-9)
    ('0.031', '<0.0001')
    """
    if math.isnan(p_value):
        return "untested"
    return f"{p_value:.2g}" if p_value >= 1e-4 else "<0.0001"
