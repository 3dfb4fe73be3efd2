"""What a file's own metadata says of its cells is kept."""

import datetime
import shutil
import subprocess
import zipfile

import geopandas
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import shapely

from auditor import AuditorError

from support import described, findings, followed, need

WRITERS = {".xpt": pyreadstat.write_xport, ".sav": pyreadstat.write_sav, ".dta": pyreadstat.write_dta}
DAY = 86_400
# 1 January, 1 February and 1 April 2020, in days from 1960.
MONTHS = np.array([21_915, 21_946, 22_006])
SPSS_DAYS = (datetime.date(1960, 1, 1) - datetime.date(1582, 10, 14)).days


def gaps(result):
    return [one.low for one in result.time.gaps.bins], result.time.unit


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "expected"),
    [
        *((s, f, [0, 8 * 3600, 50 * 3600], ([8, 42], "hours")) for s, f in [(".xpt", "TIME8"), (".xpt", "HHMM5")]),
        *((".sav", f, [-1800, 0, 50 * 3600], ([0.5, 50], "hours")) for f in ("TIME8", "DTIME11")),
        *((".xpt", f, MONTHS, ([31, 60], "days")) for f in ("MONYY7", "YYMMN6", "WORDDATE18", "E8601DA10")),
        (".xpt", "DTMONYY7", MONTHS * DAY, ([31, 60], "days")),
        (".sav", "MOYR8", (MONTHS + SPSS_DAYS) * DAY, ([31, 60], "days")),
        (".dta", "%tdMon_dd,_CCYY", MONTHS, ([31, 60], "days")),
        (".dta", "%tcDDmonCCYY_HH:MM", MONTHS * DAY * 1000, ([31, 60], "days")),
        (".dta", "%tmCCYY-NN", [720, 721, 723], ([31, 60], "days")),
        (".dta", "%tq", [240, 241, 244], ([91, 275], "days")),
        (".dta", "%th", [120, 121, 122], ([182, 184], "days")),
        (".dta", "%tw", [3170, 3171, 3173], ([1, 2], "weeks")),
        (".dta", "%ty", [2001, 2002, 2004], ([1, 2], "years")),
        (".xpt", "BEST12", MONTHS, ([31, 60], "time units")),
    ],
)
def test_a_packages_format_gives_the_time(tmp_path, suffix, display, stored, expected):
    frame = pd.DataFrame({"id": 1.0, "t": [*map(float, stored), np.nan]})
    WRITERS[suffix](frame, str(path := tmp_path / f"d{suffix}"), variable_format={"t": display})
    result = followed(path)
    assert (gaps(result), result.counts.rows_excluded) == (expected, 1)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    need(shutil.which("Rscript"), "R")
    script = """d <- data.frame(id = c("a", "a", "a", NA), lag = as.difftime(c(0, 2, 6, 1), units = "weeks"), n = 1:4)
      d$visit <- structure(c(1:3, 1), labels = c(Baseline = 1, `Week 2` = 2, `Week 8` = 3), class = "haven_labelled")
      d$clock <- structure(c(0, 8, 50, 1) * 3600, units = "secs", class = c("hms", "difftime"))
      d$coded <- structure(c(0, 3, 99, 1), na_values = 99, class = "haven_labelled_spss")
      d$z <- scale(d$n, scale = FALSE); d$m <- matrix(1:8, 4); d$l <- list(1, "a", NULL, 2:3); d$inner <- d[1:2]
      d$s <- structure(cbind(time = 1:4, status = 1), type = "right", class = "Surv")
      d$day <- structure(c(0, 7, 28, 0), labels = c(`Visit 1` = 0, `Visit 2` = 7, `Visit 3` = 28))
      d$code <- structure(c("B", "W", "X", "B"), labels = c(Baseline = "B", `Week 4` = "W"), na_values = "X")
      d$month <- structure(c(720, 721, 723, 720), format.stata = "%tm"); d$bytes <- as.raw(1:4)
      d$parts <- strptime(c("2024-01-01", "2024-01-04", NA, NA), "%F")
      d$at <- as.POSIXct("2024-01-01", tz = "GMT+2") + c(0, 1, 3, 0) * 86400
      f <- function(x) sapply(x, function(z) z + 1); g <- compiler::cmpfun(f); e <- new.env()
      fit <- glm(n ~ 1, poisson(), d)
      save(f, g, fit, d, e, file = "d.rda")"""
    folder = tmp_path_factory.mktemp("r")
    subprocess.run(["Rscript", "-e", script], cwd=folder, check=True)
    return folder / "d.rda"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"time": "lag"}, ([2, 4], "weeks")),
        ({"time": "lag", "time_unit": "days"}, ([14, 28], "days")),
        ({"time": "visit"}, ([2, 6], "weeks")),
        ({"time": "clock"}, ([8, 42], "hours")),
        ({"time": "coded"}, ([3], "time units")),
        ({"time": "day"}, ([7, 21], "days")),
        ({"time": "code"}, ([4], "weeks")),
        ({"time": "month"}, ([31, 60], "days")),
        ({"time": "parts"}, ([3], "days")),
        ({"time": "at"}, ([1, 2], "days")),
        ({"time": "z"}, ([1], "time units")),
    ],
)
def test_r_columns_keep_their_meaning_beside_objects_that_are_not_read(workspace, options, expected):
    assert gaps(described(workspace, subject="id", **options)) == expected


def test_a_compound_r_column_is_named_when_it_is_left_out_or_asked_for(workspace):
    assert "“s” holds a matrix" in " ".join(described(workspace, subject="id").reading.notes)
    with pytest.raises(AuditorError, match=r'"m" of d\.rda holds a matrix'):
        described(workspace, subject="id", time="m")


def test_merged_cells_fill_their_rows_and_durations_pass_24_hours(tmp_path):
    sheet = openpyxl.Workbook().active
    sheet.append(["A title"])
    sheet.append(["id", "t", "v"])
    for subject in "AB":
        for hours in (0, 8, 50):
            sheet.append([subject, datetime.timedelta(hours=hours), 1])
            sheet.cell(sheet.max_row, 2).number_format = "[h]:mm"
    for cells in ("A1:C1", "A3:A5", "A6:A8"):
        sheet.merge_cells(cells)
    sheet.append([None, datetime.timedelta(hours=1), 1])
    sheet.parent.save(tmp_path / "d.xlsx")
    result = followed(tmp_path / "d.xlsx")
    assert (gaps(result), result.time.visits, findings(result)["rows-excluded"].rows) == (([8, 42], "hours"), 6, (9,))


def test_merged_cells_of_an_opendocument_sheet(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string"{more}><text:p>{text}</text:p></table:table-cell>'

    rows = [cell("t") + cell("id"), cell(0) + cell("A", ' table:number-rows-spanned="2"')]
    rows.append(cell(3) + "<table:covered-table-cell/>")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "d.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="S">{body}</table:table>'
            "</office:document-content>",
        )
    assert followed(tmp_path / "d.ods").time.gaps.max == 3


def write_features(frame, path):
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_file)(path)
    return path


@pytest.mark.parametrize("suffix", [".parquet", ".gpkg", ".geojson", ".shp"])
@pytest.mark.parametrize(("crs", "unit", "distance"), [(4326, "km", 111.195), (3035, "m", 1)])
def test_points_in_a_file_are_coordinates_of_the_table_or_its_register(tmp_path, suffix, crs, unit, distance):
    points = geopandas.GeoDataFrame({"site": ["A", "B"]}, geometry=geopandas.points_from_xy([0, 1], [0, 0]), crs=crs)
    path = write_features(points, tmp_path / f"d{suffix}")
    for result in (described(path), described(pd.DataFrame({"site": list("ABA")}), site="site", sites=path)):
        assert (result.space.unit, result.space.distances.max) == (unit, pytest.approx(distance, rel=1e-5))


def test_web_mercator_is_measured_on_the_globe():
    points = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy([0, 0], [60, 61]), crs=4326).to_crs(3857)
    assert described(points).space.distances.max == pytest.approx(111.195, rel=1e-5)


def test_full_width_digits_are_numbers():
    assert followed(pd.DataFrame({"id": 1, "t": ["０", "１２"]})).time.gaps.max == 12


def test_other_geometries_give_neighbours_or_a_note(tmp_path):
    squares = geopandas.GeoDataFrame({"site": list("ABC")}, geometry=[shapely.box(x, 0, x + 1, 1) for x in (0, 1, 5)])
    assert described(write_features(squares, tmp_path / "a.parquet")).adjacency.edges == 1
    lines = write_features(squares.set_geometry(squares.boundary), tmp_path / "b.parquet")
    assert "is not used" in " ".join(described(lines).reading.notes)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("options", [{}, {"subject": "id"}])
@pytest.mark.parametrize(
    "rows",
    [
        [(f"P0{i // 3}", f"2024-03-0{1 + i % 3}", 9.5 + i) for i in range(9)],
        [(f"P0{i}", "north" if i else "south", i % 3) for i in range(9)],
        [(f"P0{i // 3}", f"Week {i % 3}" if i else "Baseline", 9.5 + i % 2) for i in range(9)],
        [(f"P0{i}", f"0{i + 1}-{'Mar' if i else 'Feb'}-2024", i or "<5") for i in range(9)],
        [(f"P0{i}", i / 7 if i else -999, i or "N/A") for i in range(9)],
        [(i // 3, i % 3, "NA" if i == 0 else i) for i in range(9)],
    ],
)
def test_a_table_without_a_header_is_refused_and_its_first_row_is_not_shown(tmp_path, suffix, options, rows):
    frame, path = pd.DataFrame(rows), tmp_path / f"d{suffix}"
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(path, header=False, index=False)
    with pytest.raises(AuditorError, match="no header") as refusal:
        described(path, **options)
    assert "P00" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "site,2001,2002\nnorth,3,4\nsouth,5,6\n",
        "site,treatment\nn,treatment\ns,control\n",
        "site,plot\nn,a\nn,b\nsite,plot\ns,a\n",
    ],
)
def test_years_as_names_and_a_repeated_header_are_still_a_header(tmp_path, text):
    (tmp_path / "d.csv").write_text(text)
    assert described(tmp_path / "d.csv").roles.site == "site"


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"Date": ["2023-06-01"] * 2 + ["2023-06-02"], "Hour": [5, 23, 1]}, "Date,Hour"),
        ({"Date": ["2023-06-01"] * 2 + ["2023-06-02"], "Hour": [5, 23, 1]}, None),
        ({"year": 2023, "month": [5, 5, 6], "day": [31, 31, 1], "hour": [5, 23, 1]}, None),
        ({"day": ["31/05/2023"] * 3, "h": [4, 22, 24]}, "day,h"),
        ({"day": [20230601, 20230601, 20230602], "hr": [5, 23, 1], "min": 30}, "day,hr,min"),
        ({"year": 2023, "month": 6, "day": [1, 1, 2], "hour": [5.5, 23.5, 1.5]}, "year,month,day,hour"),
    ],
)
def test_a_date_takes_an_hour_column(columns, time):
    assert gaps(described(pd.DataFrame(columns), time=time, time_unit="hours")) == ([2, 18], "hours")


@pytest.mark.parametrize(("name", "message"), [("hour", '"1330" in column "hour"'), ("visit", '"visit" is not named')])
def test_a_column_that_holds_no_hours_gets_the_blame(name, message):
    with pytest.raises(AuditorError, match=message):
        described(pd.DataFrame({"date": "2023-06-01", name: [5, 1330]}), time=f"date,{name}")


def test_a_date_interval_is_its_start_unless_it_is_too_long_for_a_visit():
    dates = ["2019-05-01/03", "2019-05-08", "2019-05-22/2019-06-02", "2019-01-01/2019-12-31", "2018/2019", "2019-05/06"]
    result = described(
        pd.DataFrame({"eventDate": [*dates, "2019-05-29", "2019-06-05"], "locationID": "A"}), time="eventDate"
    )
    assert (gaps(result), result.counts.rows_excluded) == (([7, 14], "days"), 3)
    assert "A date interval is read as its start (2 rows)." in result.reading.notes
    with pytest.raises(AuditorError, match="not an interval"):
        described(pd.DataFrame({"t": ["2019-05-08/01", "2019-05-09"]}), time="t")


def test_a_survey_of_long_intervals_keeps_them_all():
    dates = ["2019-04-01/06-30", "2020-04-01T06:00/2020-06-30T18:00"]
    assert gaps(described(pd.DataFrame({"t": dates}), time="t")) == ([366], "days")
