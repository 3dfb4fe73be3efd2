import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor import AuditorError

from support import described, findings, followed, panel, series


def gaps(times, **options):
    values = followed(series(times), **options).audited.measured.design.clock.values
    return pytest.approx(list(values[1:] - values[:-1]))


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        (["2/06/2014", "16/6/2014"], {}, [14]),
        (["6/2/2014", "6/16/2014"], {}, [14]),
        (["02.06.14", "16.06.14"], {}, [14]),
        (["02JUN2014", "16JUN2014"], {}, [14]),
        (["02-Jun-14", "16-Jun-14"], {}, [14]),
        (["June 2nd, 2014", "Monday, June 16, 2014"], {}, [14]),
        ([20140531, 20140614], {}, [14]),
        (["03/04/2022", "05/04/2022"], {"time_format": "%d/%m/%Y"}, [2]),
        (["2024-01-01", "2024-01-15"], {"time_unit": "weeks"}, [2]),
        (["2024-01", "2024-02", "2024-04"], {"time_unit": "months"}, [1, 2]),
        (["2023Q4", "2024Q1"], {"time_unit": "months"}, [3]),
        (["02JUN2014:06:00:00", "02JUN2014:18:00:00"], {}, [0.5]),
        (["6/16/2014 11:30 AM", "6/16/2014 12:30 PM"], {"time_unit": "hours"}, [1]),
        (["2024-03-30T09:00+01:00", "2024-03-31T09:00+02:00"], {}, [1]),
        (["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"], {"time_unit": "hours"}, [1]),
        (pd.date_range("2024-03-29 09:00", periods=4, tz="Europe/Paris"), {}, [1, 1, 1]),
        (["2024-01-01T14:30", "2024-01-03", "2024-01-10T08:00"], {}, [2, 7]),
        (["2024-01-01 12:00", "2024-01-01 18:00", "2024-01-02", "2024-01-02 06:00"], {}, [0.25] * 3),
        (["Week 10", "Week 2", "Baseline"], {}, [2, 8]),
        (["Day 3", "Week 2"], {}, [11]),
        (["March", "January", "Jul"], {}, [2, 4]),
        (["Screening", "Week 1"], {"time_labels": {"Screening": -2}}, [3]),
        (["1.000,5", "2,5"], {}, [998]),
        (["0m", "15m", "1h"], {}, [15, 45]),
        (["2008-09", "2009-10", "2011/12"], {}, [1, 2]),
        (["2020-W52", "2021-W01"], {}, [14]),
        (["15JUN68", "15JUN69"], {}, [365]),
        (["Jan-20", "Feb-20"], {}, [31]),
        (["2021-03-27T00:00Z", "2021-03-28T00:00Z", "2021-03-28T23:00Z"], {}, [1, 1]),
        ([20170513, 20170523, 20170700, 201708, 20170524], {}, [10, 1]),
        (["01FEB2020", "UNUNK2020", "03FEB2020"], {}, [2]),
        ([0.1 + 0.2, 0.3, 0.5], {}, [0.2]),
    ],
)
def test_spellings_of_time(times, options, expected):
    assert gaps(times, **options) == expected


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["03/04/2022", "05/06/2022"], "time_format='%d/%m/%Y'` or `time_format='%m/%d/%Y'"),
        (["13/04/2022", "14/04/2022", "04/15/2022"], 'row 3: "04/15/2022"'),
        (["2022-02-28", "2022-02-30"], "2022-02-30"),
        (["0m", "15m"], "minutes or months"),
        (["Jun 01", "Jun 08"], "month and day"),
        (["Nov", "Dec", "Jan"], "new year"),
        ([20170513, 20170613, 20170799], "20170799"),
        (["Week 1", "Follow-up"], "time_labels="),
        (["2024-01-01T10:00Z", "2024-01-01T12:00"], "no UTC offset"),
    ],
)
def test_doubtful_times_are_refused(times, message):
    with pytest.raises(AuditorError, match=message):
        followed(series(times))


def test_partial_dates_are_excluded_not_completed():
    result = followed(series(["2022-01-10", "2022-05", "2022", "2022-03-UN", "2022-01-20"]))
    assert (result.counts.rows_excluded, result.time.gaps.max) == (3, 10)


def test_a_study_day_has_no_day_zero():
    result = described(series([-7, -1, 1, 8]).rename(columns={"t": "VSDY"}), subject="id", time="VSDY")
    assert [b.low for b in result.time.gaps.bins] == [1, 6, 7]
    assert "study-day-without-zero" in findings(result)


@pytest.mark.parametrize("roles", [{"subject": "id", "time": "year,month,day"}, {}])
def test_a_date_split_over_columns(roles):
    frame = pd.DataFrame({"id": 1, "year": [2023, 2024, 2024], "month": [12, 1, 3], "day": [31, 2, 1]})
    assert [b.low for b in described(frame, **roles).time.gaps.bins] == [2, 59]


def test_a_spreadsheets_date_serials_are_days_and_stay_private():
    result = described(pd.DataFrame({"id": 1, "date": [44940, 44947]}), subject="id", time="date")
    assert (result.time.unit, result.time.gaps.max, "4494" in result.json().replace(result.reading.sha256, "")) == (
        "days",
        7,
        False,
    )


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"year": [2023, 2024], "quarter": [4, 1]}, 92),
        ({"year": [2020, 2021], "week": [52, 1]}, 14),
        ({"date": "2024-01-01", "clock": ["06:00", "18:00"]}, 0.5),
    ],
)
def test_other_splits(columns, expected):
    assert described(pd.DataFrame(columns), time=",".join(columns)).time.gaps.max == expected


def test_a_schedule_in_study_days_is_converted_with_them():
    frame = series([-7, 1, 8], [-7, 1, 8]).rename(columns={"t": "ADY"})
    assert described(frame, subject="id", time="ADY", schedule="-7,1,8", window=0).time.schedule == "regular"


def test_time_from_each_first_visit():
    assert followed(series([10, 12], [31, 33]), from_first_visit=True).counts.times == 2


@given(st.permutations(["Nov", "Dec", "Jan", "Feb"]) | st.permutations(["22:00", "23:30", "01:00"]))
def test_times_that_wrap_round_are_refused_in_any_row_order(labels):
    with pytest.raises(AuditorError, match="midnight or the new year"):
        followed(panel(labels))


@given(st.permutations(["Jan", "Apr", "Jul", "Oct"]) | st.permutations(["0:00", "1:00", "3:00", "24:00"]))
def test_times_that_do_not_wrap_are_read_in_any_row_order(labels):
    assert followed(panel(labels)).time.span in (9, 24)
