"""What it means to give a design another size, whether it is a table or a plan."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

from auditor.errors import OptionError, nearest
from auditor.inference.power import Trial
from auditor.inference.power_results import Size
from auditor.study import Roles

REPLICATES = "replicates"
_WORDS_FOR_TIMES = ("times", "visits", "periods", "years")
# An allocation is kept exactly if that takes steps of at most this many levels, or one for each arm or sequence.
_LONGEST_STEP = 10


class Resizer(Protocol):
    """Gives one design at other sizes. It has some groupings, and perhaps a time."""

    unit_names: list[str]
    time: str | None

    def size(self, name: str, beside: Size | None = None) -> Size:
        """Return how a grouping, the time or the replicates are counted, or refuse if that cannot change."""

    def records_at(self, counts: Mapping[Size, int]) -> float:
        """Return about how many records the design would have."""

    def trials(self, counts: Mapping[Size, int]) -> list[Trial]:
        """Return the design with some counts changed, in each of its random layouts; none if there is no such one."""


def step_for(shares: Sequence[int]) -> int:
    """Return the fewest levels that hold an allocation, or one if those are many.

    Examples
    --------
    >>> step_for([10, 20]), step_for([17, 20])
    (3, 1)
    """
    whole = sum(shares) // math.gcd(*shares)
    return whole if whole <= max(_LONGEST_STEP, len(shares)) else 1


def name_of_size(resizer: Resizer, roles: Roles, asked: str, option: str) -> str:
    """Return what a user's word stands for: a column, in the singular or the plural, the times, or the replicates."""
    known = [*resizer.unit_names, *filter(None, [resizer.time]), REPLICATES]
    spelt = {"subject": roles.subject, "site": roles.site, "cluster": roles.site}
    spelt |= {name.casefold(): name for name in reversed(known)}
    word = asked.strip().casefold()
    if name := spelt.get(word) or spelt.get(word.removesuffix("s")):
        return name
    if resizer.time and word in _WORDS_FOR_TIMES:
        return resizer.time
    raise OptionError(
        f'{option} takes a subject, site or group, the time, or replicates, and "{asked}" is none of them. '
        f"{nearest(asked, known)}"
    )
