"""One piece of work for each contestant, run in a process of its own: ``contestants.py NAME FILE``.

A contestant imports what it needs and returns the work. Only that work is timed here; the runner
also times the whole process.
"""

import json
import sys
import time
from pathlib import Path


def skrub_report(path):
    import pandas as pd
    from skrub import TableReport

    return lambda: TableReport(pd.read_csv(path), verbose=0).write_html(f"{path}.skrub.html")


def skrub_in_a_session(path):
    """A frame to a page, in a session that has already made one."""
    import pandas as pd
    from skrub import TableReport

    frame = pd.read_csv(path)
    TableReport(frame, verbose=0).html()
    return lambda: len(TableReport(frame, verbose=0).html())


def ours_in_a_session(path):
    import pandas as pd

    import auditor

    frame, options = pd.read_csv(path), json.loads(Path(path).with_suffix(".json").read_text())
    auditor.audit(frame, **options).html()
    return lambda: len(auditor.audit(frame, **options).html())


def our_tabulation(path):
    from auditor.analyzers.gaps import find_visits, gap_distribution
    from auditor.analyzers.nesting import relations
    from auditor.loader.load import load
    from auditor.settings import make_study

    def work():
        design = load(make_study({"table": path, "subject": "subject", "site": "clinic", "time": "date"})).design
        visits = find_visits(design.unit.codes, design.clock)
        gaps = gap_distribution(visits)
        return gaps.count, gaps.median, int((visits.records > 1).sum()), relations(design)[0].cells

    return work


def pandas_tabulation(path):
    import pandas as pd

    def work():
        table = pd.read_csv(path, usecols=["subject", "clinic", "date"], parse_dates=["date"])
        visits = table.groupby(["subject", "date"]).size().reset_index(name="rows")
        gaps = visits.groupby("subject")["date"].diff().dropna().dt.days
        gaps.value_counts()
        return (
            len(gaps),
            float(gaps.median()),
            int((visits["rows"] > 1).sum()),
            int(table.groupby("subject")["clinic"].nunique().sum()),
        )

    return work


def duckdb_tabulation(path):
    import duckdb

    def work():
        db = duckdb.connect()
        db.execute(
            "create table t as select subject, clinic, date from read_csv(?, types={'subject': 'varchar'})", [path]
        )
        db.execute("create table v as select subject, date, count(*) n from t group by all")
        db.execute("create table g as select date - lag(date) over (partition by subject order by date) gap from v")
        db.execute("select gap, count(*) from g group by all").fetchall()
        return (
            *db.execute("select count(gap), median(gap) from g").fetchone(),
            *db.execute("select count(*) from v where n > 1").fetchone(),
            *db.execute("select count(*) from (select distinct subject, clinic from t)").fetchone(),
        )

    return work


def our_distances(path):
    import numpy as np
    import scipy.spatial  # noqa: F401

    from auditor.analyzers.all_pairs import pair_distances
    from auditor.geometry import Locations

    points = np.loadtxt(path, delimiter=",")
    return lambda: round(pair_distances(Locations(points)).median, 1)


def pdist_distances(path):
    import numpy as np
    from scipy.spatial.distance import pdist

    points = np.loadtxt(path, delimiter=",")

    def work():
        distances = pdist(points)
        np.histogram(distances, 30)
        return round(float(np.median(distances)), 1)

    return work


def treecorr_distances(path):
    import numpy as np
    import treecorr

    x, y = np.loadtxt(path, delimiter=",").T
    pairs = treecorr.NNCorrelation(min_sep=0, max_sep=150, nbins=30, bin_type="Linear", bin_slop=0)
    return lambda: pairs.process(treecorr.Catalog(x=x, y=y))


if __name__ == "__main__":
    work = globals()[sys.argv[1]](sys.argv[2])
    started = time.perf_counter()
    answer = work()
    print(time.perf_counter() - started, answer)
