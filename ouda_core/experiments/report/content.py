"""What a report is made of, whatever form it is written in."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Item = TypeVar("Item")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Number:
    """A measurement, or the mean of several over seeds."""

    mean: float
    deviation: float | None = None
    seeds: int | None = None
    style: str = ".1f"
    remark: str = ""
    interval: tuple[float, float] | None = None
    """Of the mean. It is shown in place of the deviation."""

    def _written(self, value: float) -> str:
        """With `z`, a loss that rounds to nothing loses its minus."""
        return format(value, self.style.replace(".", "z."))

    @property
    def centre(self) -> str:
        return self._written(self.mean)

    @property
    def spread(self) -> str:
        if self.interval:
            return f"[{', '.join(map(self._written, self.interval))}]"
        return "" if self.deviation is None else f"± {self._written(self.deviation).lstrip('+')}"

    def __str__(self) -> str:
        return " ".join(filter(None, [self.centre, self.spread, self.remark]))


def number_or_none(value: float | None) -> Number | None:
    return None if value is None else Number(value)


Cell = str | Number | None


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    """Of its files."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    """What holds for every row: a part of the caption, and columns of the CSV."""
    baselines: frozenset[int] = frozenset()
    """The rows to set apart as source-only."""
    ranked: Sequence[int] = ()
    """The columns in which more is better."""
    main: bool = False
    """Whether the command prints it, as it does the first."""

    @property
    def caption(self) -> str:
        facts = "; ".join(f"{key}: {value}" for key, value in self.facts.items())
        return f"{self.title} ({facts})" if facts else self.title

    @property
    def numeric(self) -> list[bool]:
        places = range(len(self.header))
        return [not any(isinstance(row[place], str) for row in self.rows) for place in places]

    @property
    def texts(self) -> list[list[str]]:
        return [["–" if cell is None else str(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Picture:
    name: str
    """Of its files."""
    caption: str
    draw: Callable[[], "Figure"]


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Table | Picture | str]


@dataclass(frozen=True)
class Report:
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]

    @property
    def parts(self) -> list[Table | Picture | str]:
        return [part for section in self.sections for part in section.parts]

    @property
    def main_tables(self) -> list[Table]:
        """The first, and any that would be missed without it."""
        first, *others = (part for part in self.parts if isinstance(part, Table))
        return [first, *(each for each in others if each.main)]


def one_line(text: str) -> str:
    """Spell out line breaks, control codes and undecodable bytes, which no table or plot can hold."""
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") else each for each in text
    )


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In the order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
