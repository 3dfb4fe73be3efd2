"""The three parts from which any plan is made: units, treatments, and a matrix of sequences by periods."""

from typing import Literal

import msgspec

# In a sequence, a period in which nothing is observed.
UNOBSERVED = "."


class Unit(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A grouping, which is crossed with everything that it is not ``within``.

    Attributes
    ----------
    count
        Its levels in each level of its parent. The parents take the numbers of a list in turn.
    within
        Its parent: a unit or the time, or several joined by a colon.
    cv
        The coefficient of variation of the count between parents.
    only
        The treatment level in which it groups the rows. Elsewhere it is blank.
    """

    count: int | tuple[int, ...]
    within: str | None = None
    cv: float = 0.0
    role: Literal["subject", "site"] | None = None
    only: str | None = None


class Treatment(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A factor whose ``levels`` go to the levels of a ``unit``, in a ``ratio``.

    A unit such as ``subject:item`` counterbalances it. With ``blocks``, it is randomised within each of those.
    """

    unit: str
    levels: int | tuple[str | float, ...] = 2
    ratio: tuple[int, ...] = ()
    blocks: str | None = None


class Sequences(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What each level of a ``unit`` gets in each period. With one label only, the rows are panels of visits."""

    matrix: tuple[str | tuple[str | float, ...], ...]
    unit: str | None = None
    treatment: str = "arm"
    ratio: tuple[int, ...] = ()

    @property
    def rows(self) -> list[list[str]]:
        """The label of each period in each sequence."""
        return [row.replace(",", " ").split() if isinstance(row, str) else labels_of(row) for row in self.matrix]

    @property
    def labels(self) -> list[str]:
        """The treatment's levels. The first is the one that the most sequences start with."""
        observed = [[label for label in row if label != UNOBSERVED] for row in self.rows]
        firsts = [row[0] for row in observed if row]
        in_order = dict.fromkeys(label for row in observed for label in row)
        return sorted(in_order, key=lambda label: -firsts.count(label))

    @property
    def are_panels(self) -> bool:
        """Whether it says only who is seen when."""
        return len(self.labels) < 2


def labels_of(levels: tuple[str | float, ...]) -> list[str]:
    """Return levels as text.

    Examples
    --------
    >>> labels_of((0.0, 0.5, "high"))
    ['0', '0.5', 'high']
    """
    return [level if isinstance(level, str) else f"{level:.15g}" for level in levels]


def parts_of(combination: str | None) -> list[str]:
    """Return the names in a combination such as ``block:plot``."""
    return [name.strip() for name in combination.split(":")] if combination else []
