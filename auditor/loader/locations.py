"""Read a file that lists locations, for a plan or a suggestion."""

import numpy as np

from auditor.arrays import Floats
from auditor.errors import OptionError
from auditor.loader.formats import open_table
from auditor.loader.geometries import with_coordinates
from auditor.loader.infer import Inference
from auditor.loader.places import read_points
from auditor.study import Study


def read_locations(path: str, study: Study) -> tuple[Floats, bool]:
    """Return the coordinates in a file, under the study's names or the usual ones, and whether they are degrees."""
    table = open_table(path, encoding=study.source.encoding).require_header().without_blank_rows([])
    named = [name for name in (study.roles.x, study.roles.y, study.roles.lon, study.roles.lat) if name]
    if not (named and all(map(table.find, named))):
        table, study = with_coordinates(table, Study().with_options(decimal=study.source.decimal))
    if not (study.roles.x or study.roles.lon):
        inference = Inference(table, study)
        inference.coordinates()
        if not inference.chosen:
            raise OptionError(f"{table.source} needs columns x and y, or lon and lat.")
        study = inference.study_with_roles()
    points = read_points(table, study)
    if not len(points) or np.isnan(points).any():
        raise OptionError(f"{table.source} must give both coordinates in every row.")
    return points, bool(study.roles.lon)
