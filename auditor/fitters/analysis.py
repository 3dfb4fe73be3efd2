"""The tidy table that a script reads, and the side tables that some models need."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditor.arrays import Floats
from auditor.covariance.model import Model
from auditor.design import Factor
from auditor.fitters.job import Job
from auditor.geometry import UNCONNECTED
from auditor.wording import spreadsheet_text

TABLES = ("data", "edges", "distances")


def analysis_tables(job: Job, models: Sequence[Model], outcome: Floats) -> dict[str, pd.DataFrame]:
    """Return ``data`` and, where needed, ``edges`` and ``distances``.

    Identifiers become numbers from zero, unique even where their labels restart. Rows are
    sorted by unit and time, and ``input_row`` leads back to the table.
    """
    design, points = job.survey.design, job.points
    table = pd.DataFrame({"input_row": design.row, "y": outcome})
    if design.size:
        table["size"] = design.size.values
    indices = job.indices(models)
    for index in indices:
        table[job.column(index)] = points.columns[index]
    if "time" in table:
        table["time"] -= table["time"].min()
    tables = {}
    if "location" in indices and (places := points.locations):
        if places.matrix is None:
            centred = places.cartesian - places.cartesian.mean(axis=0)
            table[job.coordinates] = centred[points.columns["location"]]
        else:
            tables["distances"] = pd.DataFrame(np.minimum(places.matrix, UNCONNECTED)).add_prefix("location")
    for name, column in job.effects.items():
        table[name] = (
            np.array([spreadsheet_text(label) for label in column.labels])[column.codes]
            if isinstance(column, Factor)
            else column.values
        )
    if design.edges is not None and any(model.find("areal") for model in models):
        tables["edges"] = pd.DataFrame(design.edges, columns=["a", "b"])
    order = np.lexsort((points.columns.get("time", design.row), design.unit.codes))
    return {"data": table.iloc[order], **tables}
