import numpy as np
import pandas as pd
import pytest

import auditor

from support import conclusions, described, findings, network, panel, scatter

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
            {"groups": ("plate",)},
        ),
    ],
)
def test_roles_come_from_names_and_structure(frame, expected):
    assert roles(frame) == expected


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            VISITS.assign(day=np.tile([0, 30, 31, 32], 10) + np.arange(40) // 4),
            r"(?s)subject='id', time='\w+'\)\n.*subject='id', time='\w+'",
        ),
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


def nested_table(*sizes):
    """Rows of units with unequal numbers of children, numbered throughout in `a`, `b` and afresh in `k`."""
    parent = np.repeat(np.arange(len(sizes)), sizes)
    child = pd.DataFrame({"a": parent + 1, "b": np.arange(len(parent)) + 1})
    child["k"] = child.groupby("a").cumcount() + 1
    return child.loc[child.index.repeat(4)].assign(v=lambda f: RNG.normal(size=len(f)))


TIERS = nested_table(2, 5, 3, 4, 2, 6, 3, 3, 5, 4, 2, 3)
NOISE = RNG.normal(size=60).round(3)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (TIERS.drop(columns="k"), {"groups": ("a", "b")}),
        (pd.DataFrame({"B": np.repeat(["I", "II", "III", "IV", "V"], 12), "v": NOISE}), {"groups": ("B",)}),
        (
            pd.DataFrame({"id": np.repeat(range(20), 3), "body": np.abs(NOISE), "student": ["yes", "no"] * 30}),
            {"subject": "id"},
        ),
        (pd.DataFrame({"pond": np.repeat(range(20), 3), "age": RNG.integers(20, 70, 60)}), {"site": "pond"}),
        (pd.DataFrame({"time": 1950 + np.arange(60), "v": NOISE}), {"time": "time"}),
        (network(12, [0, 1, 2]).rename(columns={"site": "buoy"}), {"site": "buoy", "time": "t", "x": "x", "y": "y"}),
        (panel(["1999-2000", "2000-2001"]).rename(columns={"t": "winter"}), {"subject": "id", "time": "winter"}),
        (
            panel(["baseline_arm_1", "month_6_arm_1"]).set_axis(["record_id", "redcap_event_name"], axis=1),
            {"subject": "record_id", "time": "redcap_event_name"},
        ),
    ],
)
def test_structure_decides_whatever_the_names(frame, expected):
    assert roles(frame) == expected


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"time": np.sort(RNG.integers(3000, size=60)), "status": RNG.integers(2, size=60)}),
        pd.DataFrame({"area": RNG.integers(1000, 9000, 60), "v": NOISE}),
        pd.DataFrame({"dose": np.repeat(range(1, 7), 10), "v": NOISE}),
        pd.DataFrame({"count": np.sort(RNG.poisson(4, 60)), "v": NOISE}),
    ],
)
def test_amounts_get_no_role(frame):
    with pytest.raises(auditor.AuditorError, match="Cannot tell who"):
        described(frame)


def test_a_refusal_names_the_candidates():
    with pytest.raises(auditor.AuditorError, match="The labels of “spray” repeat"):
        described(pd.DataFrame({"spray": np.repeat(list("ABCDEF"), 10), "v": NOISE}))


def test_labels_that_start_again_are_nested_and_init_keeps_that(tmp_path):
    TIERS.drop(columns="b").rename(columns={"a": "school", "k": "class"}).to_csv(tmp_path / "t.csv", index=False)
    for result in (described(tmp_path / "t.csv"), described(auditor.init(tmp_path / "t.csv", tmp_path / "t.toml"))):
        assert {factor.column: factor.levels for factor in result.factors} == {"school": 12, "class": 42}


def test_a_counter_within_days_is_time_on_two_scales():
    frame = panel(range(6), 8).rename(columns={"t": "day"}).merge(pd.DataFrame({"beep": range(1, 5)}), how="cross")
    for result in (described(frame), described(frame, subject="id", time="day,beep")):
        assert (result.repeats.cells, result.time.gaps.min, result.time.gaps.max) == (0, 1 / 8, 5 / 8)
        assert ("id", "day") in result.recommendation.groupings


def test_an_unused_grouping_is_named_and_condemns_a_model_without_any():
    frame = TIERS.drop(columns=["a", "k"]).assign(warm=lambda f: np.where(f["b"] % 2, "hot", "cold"), fish=range(168))
    for declared in ({}, {"subject": "fish", "treatment": "warm"}):
        assert auditor.audit(frame, model="v ~ warm", **declared).review.standing == "not_defensible"
    assert "--group b" in findings(described(frame, subject="fish"))["unused-grouping"].advice


def test_each_column_is_placed_at_its_level_without_its_values():
    frame = VISITS.assign(arm=np.where(np.arange(40) // 4 % 2, "secret", "other"), v=NOISE[:40], lab="one")
    result = described(frame)
    assert [(c.name, c.kind, c.constant_within, c.role) for c in result.columns] == [
        ("id", "grouping", None, "subject"),
        ("t", "time", None, "time"),
        ("arm", "likely treatment", "id", None),
        ("v", "measure", None, None),
        ("lab", "constant", "id", None),
    ]
    assert "unused-grouping" not in findings(result)
    assert "secret" not in result.html()
    assert "<b>Between</b>" in result.html()


def test_the_rows_of_a_latin_square_and_numbered_stretches_are_asked_about():
    across, down = np.divmod(np.arange(36), 6)
    square = pd.DataFrame(
        {"across": across + 1, "down": down + 1, "drug": np.array(list("ABCDEF"))[(across + down) % 6]}
    )
    assert "--group down" in findings(described(square))["unused-grouping"].advice
    lots = pd.DataFrame(
        {"lot": np.repeat(range(1, 7), 9), "slice": np.tile(np.repeat([1, 2, 3], 3), 6), "v": NOISE[:54]}
    )
    assert "--nested slice:lot" in findings(described(lots))["unused-grouping"].advice


def test_an_adam_table_takes_its_complete_date_and_blames_the_parameter_for_repeats():
    frame = panel(["2020-01-06", "2020-02-03", "2020-03-02"]).set_axis(["USUBJID", "ADT"], axis=1)
    frame = frame.merge(pd.DataFrame({"PARAMCD": ["ALT", "ALT", "AST", "AST"], "DTYPE": ["", "LOCF"] * 2}), how="cross")
    frame.insert(1, "LBDTC", frame["ADT"].where(frame["DTYPE"] == "", ""))
    result = described(frame)
    assert (result.roles.time, result.counts.rows_excluded, result.repeats.column) == ("ADT", 0, "PARAMCD")


def test_a_plain_table_stays_quiet():
    frame = pd.DataFrame(
        {"id": range(60), "v": NOISE, "race": RNG.choice(list("vwxyz"), 60), "pain": RNG.integers(1, 11, 60)}
    )
    assert described(frame, mean="1", subject="id").findings == ()


@pytest.mark.parametrize(("child", "people"), [("person", 4), ("person", 20), ("id", 4)])
def test_people_restart_within_clusters_but_a_stated_model_keeps_its_own_groups(child, people):
    rows = [(c + 1, t, p + 1) for c in range(8) for t in range(3) for p in range(people)]
    frame = pd.DataFrame(rows, columns=["cluster", "period", child])
    assert described(frame).reading.nested == ((child, "cluster"),)
    assert described(frame, model=f"(1 | cluster / {child})").reading.nested == ((child, "cluster"),)
    as_written = described(frame, model=f"(1 | cluster) + (1 | {child})")
    assert (as_written.counts.subjects, findings(as_written)["labels-reused"].severity) == (people, "problem")


@pytest.mark.parametrize("seed", range(5))
def test_roll_numbers_restart_in_each_school_though_most_are_used_once(seed):
    # Half of each school's roll is sampled, and one school is far larger than the rest.
    rng = np.random.default_rng(seed)
    rolls = [*range(60, 180, 6), 600]
    rows = [(s + 1, n) for s, roll in enumerate(rolls) for n in np.flatnonzero(rng.random(roll) < 0.5) + 1]
    assert roles(pd.DataFrame(rows, columns=["school", "student"])) == {"site": "school"}


@pytest.mark.parametrize("labels", [[1, 2, 3], ["B1", "B2", "B3"]])
def test_batches_that_restart_in_one_grouping_or_in_two_are_pointed_out(labels):
    rows = [(f"L{a}", f"S{s}", b) for a in range(1, 6) for s in range(1, 7) for b in labels for _ in range(2)]
    frame = pd.DataFrame(rows, columns=["lab", "spc", "bat"])

    def unused(table, *groups):
        return findings(described(table, group=groups)).get("unused-grouping")

    assert unused(frame[frame["spc"] == "S1"], "lab").evidence == {"bat": 15}
    assert unused(frame, "lab").evidence == {"spc": 6, "lab:spc:bat": 90}
    assert "--group spc" in unused(frame.drop(columns="bat"), "lab").advice
    assert "--group lab:spc:bat" in unused(frame, "lab", "spc").advice
    assert unused(frame, "lab", "spc", "lab:spc:bat") is None
    # With one row each, they only count the replicates.
    assert unused(frame.drop_duplicates(), "lab", "spc") is None


def test_wafers_in_lots_are_nested_in_the_lot_alone_where_lots_have_a_parent():
    rows = [(lot // 4 + 1, lot + 1, wafer) for lot in range(20) for wafer in (1, 2, 3) for _ in range(2)]
    result = described(pd.DataFrame(rows, columns=["mill", "lot", "w"]), group=["mill", "lot"])
    assert "--nested w:lot" in findings(result)["unused-grouping"].advice
