"""What every table can do."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain

import pandas as pd

from oplbench.analysis.captions import BOLD, BOLD_COST_STRUCTURE
from oplbench.analysis.lake.swept_settings import OVER_CONSTANT
from oplbench.analysis.render.grid import Grid
from oplbench.analysis.render.html import as_html, as_paragraphs
from oplbench.analysis.render.latex import as_latex
from oplbench.analysis.render.sections import with_sections
from oplbench.analysis.render.text import as_csv, as_markdown, as_text, escape_markdown
from oplbench.analysis.tables.directions import Directions, have_headings, in_words, with_arrows
from oplbench.analysis.tables.presentation import Presentation
from oplbench.common.errors import UserError


class Table:
    """Numbers with their caption. `print` it, or take it as a DataFrame or in another format."""

    _presentation = Presentation()
    _with_latex_names: "Table | None" = None

    def __init__(
        self,
        frame: Callable[[], pd.DataFrame],
        grid: Callable[[], Grid],
        *,
        label: str,
        caption: Sequence[str],
        notes: Sequence[str] = (),
        complete: bool = True,
        bold: str = BOLD,
        underline: str = "",
        directions: Directions | None = None,
    ) -> None:
        self._make_frame, self._make_grid = frame, grid
        self._label, self._caption, self._notes = f"tab:{label}", list(caption), list(notes)
        self._bold, self._underline, self._directions = bold, underline, directions or {}
        self.complete = complete
        """Whether every cell is skipped, or has a result of its own for every seed."""

    @property
    def frame(self) -> pd.DataFrame:
        """The long form, at full precision: what `to_csv` writes."""
        return self._make_frame()

    def to_csv(self) -> str:
        return as_csv(self.frame)

    def to_text(self) -> str:
        lines = self._captioned(self._presentation.caption.for_text(), self._sentences("*", "~"))
        return "\n".join([as_text(self._shown_grid()), "", *lines, ""])

    def to_markdown(self) -> str:
        paragraphs = map(escape_markdown, self._paragraphs(self._presentation.caption.for_text()))
        return "\n\n".join([as_markdown(self._shown_grid()), *paragraphs]) + "\n"

    def to_latex(self) -> str:
        named, chosen = self._with_latex_names or self, self._presentation
        caption, *notes = named._paragraphs(chosen.caption.for_latex())
        return as_latex(named._shown_grid(), caption, notes, self._label, chosen.width)

    def to_html(self) -> str:
        paragraphs = as_paragraphs(self._paragraphs(self._presentation.caption.for_text()))
        return f"{as_html(self._shown_grid())}\n{paragraphs}\n"

    __str__ = __repr__ = to_text
    _repr_html_ = to_html

    @cached_property
    def _grid(self) -> Grid:
        return with_sections(self._make_grid())

    def _settled(self) -> "Table":
        """With all that it would read from the lake on demand, so that it outlives the lake."""
        frame, grid = self.frame, self._make_grid()
        self._make_frame, self._make_grid = frame.copy, lambda: grid
        return self

    def _has_arrows(self) -> bool:
        return self._presentation.better == "arrows" and have_headings(self._directions, self._grid)

    def _shown_grid(self) -> Grid:
        return with_arrows(self._directions, self._grid) if self._has_arrows() else self._grid

    def _paragraphs(self, own_caption: str) -> list[str]:
        return self._captioned(own_caption, [" ".join(self._sentences())])

    def _captioned(self, own_caption: str, generated: Sequence[str]) -> list[str]:
        """The caption, and then the notes. No option hides a warning."""
        if not own_caption:
            return [*generated, *self._notes]
        if self._presentation.caption.details:
            return [own_caption, *generated, *self._notes]
        return [own_caption, *(note for note in self._notes if note.startswith("!"))]

    def _sentences(self, bold: str = "Bold", underline: str = "Underlining") -> list[str]:
        marked = any(entry.bold for row in self._grid.entries for entry in row)
        labels = chain(*self._grid.rows, *self._grid.columns)
        has_sections = any(label.section for label in labels)
        meaning = [f"{bold} {self._bold}"]
        if self._underline:
            meaning.append(f"{underline} {self._underline}")
        if has_sections:
            meaning.append(BOLD_COST_STRUCTURE)
        unworded = self._presentation.better == "none" or self._has_arrows()
        better = [] if unworded else in_words(self._directions)
        return [*self._caption, *better, *meaning * marked]


_LAST_COLUMNS = {
    *("beats_logger", "beats_constant", "seeds_worse_than_logger", "seeds_needed", "chose"),
    *("detectable", "rows_needed", "against_constant"),
    *OVER_CONSTANT,
}
"""Newer than the others, whose places a script may rely on."""


class _Stack(Table):
    """Tables whose numbers are of different kinds, one under the other."""

    def __init__(self, parts: Sequence[Table]) -> None:
        self._parts, self._notes = parts, [note for part in parts for note in part._notes]
        self.complete = all(part.complete for part in parts)
        seen = Counter[str]()
        for part in parts:
            seen[part._label] += 1
            if seen[part._label] > 1:
                part._label += f"-{seen[part._label]}"

    @property
    def frame(self) -> pd.DataFrame:
        whole = pd.concat([part.frame for part in self._parts], ignore_index=True)
        return whole[sorted(whole.columns, key=_LAST_COLUMNS.__contains__)]

    def to_text(self) -> str:
        return "\n".join(part.to_text() for part in self._parts)

    def to_markdown(self) -> str:
        return "\n".join(part.to_markdown() for part in self._parts)

    def to_latex(self) -> str:
        return "\n".join(part.to_latex() for part in self._parts)

    def to_html(self) -> str:
        return "".join(part.to_html() for part in self._parts)

    __str__ = __repr__ = to_text
    _repr_html_ = to_html


def stacked(parts: Sequence[Table]) -> Table:
    return parts[0] if len(parts) == 1 else _Stack(parts)


def presented(
    make: Callable[[Mapping[str, str]], Sequence[Table]],
    rename: Mapping[str, str] | None,
    presentation: Presentation,
    label_suffix: str,
) -> Table:
    """The tables that `make` gives for these display names, as the user wants them shown."""
    names, latex_names = rename or {}, presentation.latex_names()
    parts = make(names)
    if latex_names:
        # Names run through captions and notes too, so LaTeX gets a table of its own.
        for part, twin in zip(parts, make({**names, **latex_names}), strict=True):
            part._with_latex_names, twin._presentation = twin, presentation
    for part in parts:
        part._presentation = presentation
        part._label = presentation.label or part._label + label_suffix
    return stacked(parts)


def checked_precision(precision: int) -> int:
    if precision not in range(16):
        raise UserError(f"precision should be a whole number from 0 to 15, not {precision!r}")
    return precision
