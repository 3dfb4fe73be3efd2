import shutil
import subprocess

import geopandas
import numpy as np
import pandas as pd
import polars
import pyarrow
import pyreadstat
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor import AuditorError

from support import conclusions, described, findings, followed, need, scatter

WRITERS = {
    ".tsv": lambda f, p: f.to_csv(p, sep="\t", index=False),
    ".csv.gz": lambda f, p: f.to_csv(p),
    ".xlsx": lambda f, p: f.to_excel(p, index=False, startrow=2, startcol=1),
    ".parquet": lambda f, p: f.astype({"id": "category"}).to_parquet(p),
    ".dta": lambda f, p: f.to_stata(p, write_index=False, convert_dates={"t": "td"}),
    ".sav": lambda f, p: pyreadstat.write_sav(f, str(p)),
    ".xpt": lambda f, p: pyreadstat.write_xport(f, str(p)),
}
SPELLINGS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d%b%Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S"]
ROLES = {"subject": "id", "time": "t", "site": "site", "x": "x", "y": "y"}


def random_design(seed):
    rng = np.random.default_rng(seed)
    person = np.r_[0, rng.integers(9, size=40)]
    days = np.r_[20, rng.integers(400, size=40)]
    frame = pd.DataFrame(
        {"id": [f"0{i}" for i in person], "t": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")}
    )
    return frame.assign(site=[f"P{i % 4}" for i in person]).merge(scatter(4, seed).round(2))


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_every_format_and_spelling_gives_the_same_audit(tmp_path_factory, seed):
    frame, folder = random_design(seed), tmp_path_factory.mktemp("formats")
    before = frame.copy()
    sources = [polars.from_pandas(frame), pyarrow.table(frame), frame.set_index(["id", "t"]), frame.astype(object)]
    for suffix, write in WRITERS.items():
        write(frame, folder / f"table{suffix}")
        sources.append(folder / f"table{suffix}")
    for i, spelling in enumerate(SPELLINGS):
        frame.to_csv(folder / f"{i}.csv", date_format=spelling, index=False, sep=",;"[i % 2], decimal=".,"[i % 2])
        sources.append(folder / f"{i}.csv")
    expected = conclusions(described(frame, **ROLES))
    for source in sources:
        assert conclusions(described(source, **ROLES)) == expected, source
    assert frame.equals(before)


def test_r_files_keep_dates_and_factors(tmp_path):
    need(shutil.which("Rscript"), "R")
    script = """d <- data.frame(id = factor(c("a", "a", "b")), t = as.Date("2024-01-01") + c(0, 9, NA),
      at = as.POSIXct("2024-01-01 06:00", tz = "Europe/Paris") + c(0, 7200, 0))
      saveRDS(d, "d.rds"); other <- data.frame(z = 1); save(d, other, file = "d.rda", compress = "xz")"""
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    for name in ("d.rds", "d.rda"):
        result = followed(tmp_path / name)
        assert (result.time.gaps.max, result.counts.rows_excluded) == (9, 1)
        assert described(tmp_path / name, subject="id", time="at", time_unit="hours").time.gaps.max == 2


def test_value_labels_give_times_and_serve_in_filters(tmp_path):
    frame = pd.DataFrame({"id": 1, "t": [1, 2, 3, 1], "lab": [1, 1, 1, 2]})
    labels = {"t": {1: "Baseline", 2: "Week 2", 3: "Week 12"}, "lab": {1: "ALT", 2: "AST"}}
    pyreadstat.write_sav(frame, str(tmp_path / "d.sav"), variable_value_labels=labels)
    result = followed(tmp_path / "d.sav", where="lab=ALT")
    assert (result.time.gaps.max, result.time.unit, result.repeats.cells) == (10, "weeks", 0)


def test_a_sheet_is_chosen_only_when_one_fits(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for name, columns in {
            "notes": {"text": ["x"]},
            "one": {"id": 1, "t": [0, 3]},
            "two": {"id": 1, "t": [0, 5], "g": 1},
        }.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(AuditorError, match=r"one and two\. Choose one with `sheet`"):
        followed(path)
    assert (followed(path, sheet="one").time.gaps.max, followed(path, group="g").time.gaps.max) == (3, 5)


def test_a_wide_table_is_lengthened():
    result = described(pd.DataFrame({"a": [1, 2], "b": [3, None], "c": [5, 6]}), wide={"a": 0, "b": 1, "c": 4})
    assert (result.counts.subjects, [b.low for b in result.time.gaps.bins]) == (2, [1, 3, 4])


def test_a_register_supplies_coordinates_and_its_gaps_are_named(tmp_path):
    (tmp_path / "ponds.csv").write_text("CODE;easting;northing\nA;0;0\nB;3,0;4,0\nZ;9;9\n")
    result = described(pd.DataFrame({"pond": list("AABC")}), site="pond", sites=tmp_path / "ponds.csv")
    assert (result.space.distances.max, result.counts.rows_excluded) == (5, 1)
    assert "“C”" in findings(result)["unmatched-sites"].message


SQUARES = geopandas.GeoDataFrame(
    {"name": list("ABCD")},
    geometry=[shapely.box(x, y, x + 1, y + 1) for x, y in [(0, 0), (1, 0), (2, 1), (5, 5)]],
    crs=3035,
)


@pytest.mark.parametrize("name", ["map.gal", "edges.csv", "map.geojson", "map.gpkg", "map.shp", None])
def test_neighbours_from_any_source(tmp_path, name):
    texts = {"map.gal": "0 4 map name\nA 1\nB\nB 2\nA C\nD 0\n\nC 1\nB\n", "edges.csv": "A,B\nB,C\n"}
    if name in texts:
        (tmp_path / name).write_text(texts[name])
    elif name:
        SQUARES.to_file(tmp_path / name)
    result = (
        described(pd.DataFrame({"area": list("ABCD")}), site="area", adjacency=tmp_path / name)
        if name
        else described(SQUARES, site="name")
    )
    assert (result.adjacency.edges, result.adjacency.island_labels) == (2, ("D",))


@pytest.mark.parametrize(("crs", "unit", "distance"), [(4326, "km", 111.195), (3035, "m", 1)])
def test_points_of_a_geodataframe_are_coordinates(crs, unit, distance):
    space = described(
        geopandas.GeoDataFrame({"v": [1, 2]}, geometry=geopandas.points_from_xy([0, 1], [0, 0]), crs=crs)
    ).space
    assert (space.unit, space.distances.max) == (unit, pytest.approx(distance, rel=1e-5))


def test_given_distances_are_used_and_checked(tmp_path):
    def audit(matrix):
        labels = list("ABCDE")
        pd.DataFrame(matrix, labels, labels).to_csv(tmp_path / "d.csv")
        return described(pd.DataFrame({"site": labels}), site="site", distances=tmp_path / "d.csv")

    river = np.abs(np.subtract.outer(*[np.array([0, 1, 3, 7, 12])] * 2))
    assert (audit(river).space.distances.max, "invalid-distances" in findings(audit(river))) == (12, False)
    # Shortest paths on the complete bipartite graph of 2 and 3 nodes are a metric, but give no valid covariance.
    side = np.array([0, 0, 1, 1, 1])
    assert audit(np.where(side[:, None] == side, 2, 1) - 2 * np.eye(5)).findings[0].code == "invalid-distances"
    with pytest.raises(AuditorError, match="differs from the distance back"):
        audit(river + np.triu(river))


def test_impossible_degrees_are_refused():
    with pytest.raises(AuditorError, match=r"(?s)not a possible latitude.*swapped"):
        described(pd.DataFrame({"lon": [-33.0, -35.0], "lat": [150.0, 149.0]}), lon="lon", lat="lat")
