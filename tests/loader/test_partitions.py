import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import auditor
from auditor.loader import partitions

from support import conclusions, described, scatter

OPTIONS = {
    "subject": "id",
    "site": "site",
    "time": "t",
    "x": "x",
    "y": "y",
    "treatment": "arm",
    "outcome": "v",
    "where": "lab=a",
}


@pytest.fixture(scope="module")
def records():
    rng = np.random.default_rng(0)
    person = rng.integers(80, size=3000)
    frame = pd.DataFrame(
        {
            "id": person,
            "site": [f"P{i % 12}" for i in person],
            "arm": person // 12 % 2,
            "lab": rng.choice(list("aab"), 3000),
        }
    )
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.choice([0, 7, 28, 90, np.nan], 3000), "D")
    return frame.assign(t=dates, v=np.where(rng.random(3000) < 0.1, np.nan, rng.random(3000))).merge(scatter(12))


def test_a_real_cluster_gives_the_single_machine_audit(records, tmp_path):
    dd.from_pandas(records, npartitions=5).to_parquet(tmp_path / "records")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        spread = auditor.audit(tmp_path / "records", scheduler=cluster.scheduler_address, **OPTIONS)
    single = auditor.audit(records, **OPTIONS)
    assert conclusions(spread) == conclusions(single)
    assert [(e.reason, e.count) for e in spread.reading.exclusions] == [
        (e.reason, e.count) for e in single.reading.exclusions
    ]


def test_a_dask_frame_works_without_a_cluster_but_gives_no_analysis_table(records, tmp_path):
    result = described(dd.from_pandas(records, npartitions=3), **OPTIONS)
    assert result.counts == described(records, **OPTIONS).counts
    with pytest.raises(auditor.AuditorError, match="leave out `outcome`"):
        result.save(tmp_path / "fit.py")


def test_too_many_cells_are_refused(records, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_CELLS", 100)
    with pytest.raises(auditor.AuditorError, match="distinct cells; the limit is 100"):
        described(dd.from_pandas(records, npartitions=3), subject="id", time="t")
