import numpy as np
import pandas as pd
import pytest

import auditor

from support import conclusions, described, network, panel, scatter

RNG = np.random.default_rng(0)
VISITS = panel([0, 2, 5, 9], 10)
PLACES = scatter(30, side=0.5)


def roles(frame):
    return {role: column for role, column in vars(described(frame).roles).items() if column}


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (
            VISITS.set_axis(["Lamb", "Time"], axis=1).assign(Diet=np.arange(40) // 20),
            {"subject": "Lamb", "time": "Time"},
        ),
        (VISITS.assign(x=RNG.normal(size=40), y=RNG.normal(size=40)), {"subject": "id", "time": "t"}),
        (
            VISITS.set_axis(["id", "day"], axis=1).assign(time=np.arange(40) // 4, futime=9),
            {"subject": "id", "time": "day"},
        ),
        (VISITS.assign(reaction_time=RNG.normal(size=40), visit=[1, 2, 3, 4] * 10), {"subject": "id", "time": "t"}),
        (
            pd.DataFrame(
                {
                    "USUBJID": VISITS["id"],
                    "VSDY": VISITS["t"] + 1,
                    "VSDTC": pd.to_datetime(VISITS["t"] + np.arange(40) // 4, unit="D"),
                }
            ),
            {"subject": "USUBJID", "time": "VSDTC"},
        ),
        (
            network(5, ["2024-01-01", "2024-02-01"])
            .round()
            .set_axis(["locationID", "decimalLongitude", "decimalLatitude", "eventDate"], axis=1)
            .assign(decimalLatitude=lambda f: f["decimalLatitude"] / 2),
            {"site": "locationID", "lon": "decimalLongitude", "lat": "decimalLatitude", "time": "eventDate"},
        ),
        (VISITS.set_axis(["id", "wave"], axis=1).assign(sleep_hours=RNG.random(40)), {"subject": "id", "time": "wave"}),
        (
            pd.DataFrame(
                {"station": "A", "date": ["2024-01-01", "2024-01-02"] * 2, "time": ["06:00"] * 2 + ["18:00"] * 2}
            ),
            {"time": "date,time"},
        ),
        (PLACES.assign(lon=PLACES["x"], lat=PLACES["y"]), {"site": "site", "lon": "lon", "lat": "lat"}),
        (
            pd.DataFrame({"plate": list("aabbccddee"), "dye": list("xy") * 5, "second": range(10)}),
            {"groups": ("plate", "dye")},
        ),
    ],
)
def test_roles_come_from_names_and_structure(frame, expected):
    assert roles(frame) == expected


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (VISITS.assign(day=RNG.integers(99, size=40)), r"(?s)subject='id', time='\w+'\)\n.*subject='id', time='\w+'"),
        (PLACES.assign(lon=RNG.random(30), lat=RNG.random(30)), r"(?s)lon='lon', lat='lat'.*x='x', y='y'"),
        (pd.DataFrame({"a": [1.5, 2.5, 1, 2], "sex": list("ffmm")}), "`subject`"),
        (
            pd.DataFrame({"y1": range(40), "base": RNG.integers(20, size=40), "age": RNG.integers(99, size=40)}),
            "`wide`",
        ),
    ],
)
def test_readings_that_differ_are_refused_with_a_command_for_each(frame, message):
    with pytest.raises(auditor.AuditorError, match=message):
        described(frame)


def test_init_writes_a_study_that_gives_the_same_audit_and_keeps_edits(tmp_path):
    VISITS.to_csv(table := tmp_path / "visits.csv", index=False)
    (tmp_path / "studies").mkdir()
    study = auditor.init(table, tmp_path / "studies" / "visits.toml")
    assert conclusions(described(study)) == conclusions(described(table))
    with pytest.raises(auditor.AuditorError, match="already exists"):
        auditor.init(table, study)
    study.write_text(study.read_text(encoding="utf-8").replace("\nsubject =", "\nsubjct ="), encoding="utf-8")
    with pytest.raises(auditor.AuditorError, match='Did you mean "subject"'):
        described(study)
