"""Bring a wide table to one row per observation."""

import numpy as np
import pandas as pd

from auditor.errors import OptionError
from auditor.loader.labels import assignments
from auditor.loader.numbers import absent
from auditor.loader.table import Column, Table, unused_name
from auditor.study import Study
from auditor.wording import count


def lengthen(table: Table, study: Study) -> tuple[Table, Study]:
    """Return a wide table with one row per visit, and the study that reads it."""
    assert study.source.wide
    visits = assignments(study.source.wide, "--wide")
    if len(set(visits.values())) < len(visits):
        raise OptionError("--wide gives two columns the same time. Audit one outcome at a time.")
    columns, n, k = [table[name] for name in visits], len(table), len(visits)
    offsets = np.cumsum([0, *(len(column.values) for column in columns)])
    texts = [column.text.where(~absent(column, study), "") for column in columns]
    time, outcome, subject = (unused_name(name, table.names) for name in ("time", "outcome", "row"))
    row = np.repeat(np.arange(n), k)
    extra = [
        Column(time, np.tile(np.arange(k), n), pd.Index(visits.values())),
        Column(
            outcome,
            np.column_stack([c.codes + at for c, at in zip(columns, offsets, strict=False)]).ravel(),
            texts[0].append(texts[1:]),
        ),
        Column(subject, row, pd.RangeIndex(1, n + 1)),
    ]
    table.notes.append(
        f"{count(n, 'wide row')} are read as {n * k:,} rows, one per visit."
        + ("" if study.roles.subject else " Each wide row is a subject.")
    )
    long = table.take(row, extra)
    for column in columns:
        # The wide columns are outcomes, so they must not serve to tell repeated rows apart.
        long.names[table.position(column.name)] = ""
    return long, study.with_options(wide=None, time=time, outcome=outcome, subject=study.roles.subject or subject)
