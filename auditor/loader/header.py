"""Find the header among the first rows of a sheet or text file, below any titles."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from auditor.loader.names import GROUP_WORDS, SITE_WORDS, SUBJECT_WORDS, naming_rank, time_rank

ROWS_SEARCHED = 200
_BLANKS = ("", "na", "n/a", "#n/a", "nan", ".", "null")


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int | None:
    """Return the first row that names the wanted columns or, failing that, is as full as the table.

    Examples
    --------
    >>> find_header([["Pond survey", ""], ["", ""], ["site", "t"], ["A", "1"]], [])
    2
    """
    cells = [[cell.strip().casefold() for cell in row if cell.strip()] for row in rows]
    filled = [i for i, row in enumerate(cells) if row]
    if not filled:
        return None
    names = {name.strip().casefold() for name in wanted}
    hits = [len(names.intersection(row)) for row in cells]
    if max(hits) >= min(2, max(len(names), 1)):
        return hits.index(max(hits))
    width = Counter(len(rows[i]) for i in reversed(filled)).most_common(1)[0][0]
    usual = sorted(len(cells[i]) for i in filled)[len(filled) // 2]
    full = [i for i in filled if len(rows[i]) >= width - 1 and len(cells[i]) >= max(min(usual, 2), 0.6 * usual)]
    if not full:
        return filled[0]
    first = full[0]
    for later in full[1:4]:
        # A fuller row of words just below is the real header, and this one a title.
        if len(cells[later]) > len(cells[first]) and not any(map(_numeric, cells[later])):
            first = later
        elif any(map(_numeric, cells[later])):
            break
    return first


def _numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d[\d.,/:\- e]*", cell))


def header_is_data(header: Sequence[str], below: Sequence[Sequence[str]], wanted: Collection[str]) -> bool:
    """Say whether more cells of the header look like the values under them than like names.

    Examples
    --------
    >>> rows = [["P01", "2024-03-08"], ["P02", "2024-03-01"]]
    >>> header_is_data(["P01", "2024-03-01"], rows, []), header_is_data(["id", "date"], rows, [])
    (True, False)
    """
    names = [cell.strip() for cell in header]
    if wanted and {name.strip().casefold() for name in wanted} <= {name.casefold() for name in names}:
        return False
    # Files that were joined end to end repeat their header.
    rows = [row for row in below if len(row) == len(header) and list(row) != list(header)]
    verdicts = [_is_value(name, [row[i].strip() for row in rows]) for i, name in enumerate(names)]
    return verdicts.count(True) > verdicts.count(False) and not any(map(_names_a_role, names))


def _names_a_role(cell: str) -> bool:
    nouns = ["id", *SUBJECT_WORDS, *SITE_WORDS, *GROUP_WORDS]
    return not re.search(r"\d", cell) and (naming_rank(cell, nouns) is not None or time_rank(cell) is not None)


def _is_value(cell: str, column: list[str]) -> bool | None:
    """Say whether a cell is one of a column's values or its name; None where it could be either."""
    values = [value for value in column if value.lower() not in _BLANKS]
    if cell.lower() in _BLANKS or not values:
        return None
    if cell in values:
        return True
    if not all(re.search(r"\d", value) for value in values):
        return None
    if not re.search(r"\d", cell):
        return False
    if all(map(_numeric, values)):
        return False if cell[0].isalpha() else (_numeric(cell) and _in_range(cell, values)) or None
    return _pattern(cell) in set(map(_pattern, values)) or None


def _pattern(cell: str) -> str:
    """Return a cell without its digits, and without the letters of a month's name between them."""
    return re.sub(r"(?<=9)[- ]?[A-Za-z]{3}[- ]?(?=9)", "-", re.sub(r"\d+", "9", cell))


def _in_range(cell: str, values: list[str]) -> bool:
    """Say whether a number is of its column's size, as the year that heads a column of counts is not."""
    try:
        first, *others = (abs(float(text.replace(",", "."))) for text in (cell, *values))
    except ValueError:
        return True
    return first <= 10 * max(others) + 1
