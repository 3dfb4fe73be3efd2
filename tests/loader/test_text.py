import contextlib
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditor import AuditorError
from auditor.loader import opening
from auditor.loader.neighbours import parse_gal

from support import conclusions, described, findings, followed

CLEAN = "site,x,y,t\nÉtang,1.5,2.25,0\nÉtang,1.5,2.25,2.5\nForêt,10.5,4,0\nForêt,10.5,4,2.5\nMühle,7,30.75,1\n"
ROLES = {"site": "site", "x": "x", "y": "y", "time": "t"}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", " , "),
        "\n".join("".join(f"{cell:>9}" for cell in line.split(",")) for line in CLEAN.splitlines()),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("\n", "\n\n") + ",,,\n  \n",
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        "Pond measured, 2024;;;\n;;;\n" + EUROPEAN,
        "# exported\n" + CLEAN,
        "\n".join(f'"{i or ""}",{line}' for i, line in enumerate(CLEAN.splitlines())),
        "\n".join(f'"{i}",{line}' if i else line for i, line in enumerate(CLEAN.splitlines())),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(";")) for line in EUROPEAN.splitlines()),
    ],
)
@pytest.mark.parametrize("roles", [ROLES, {}])
def test_untidy_files_give_the_clean_audit(saved, content, roles):
    untidy = described(saved(content, "untidy.csv"), **roles)
    assert conclusions(untidy) == conclusions(described(saved(CLEAN), **roles))
    assert list(untidy.audited.measured.design.site.labels) == ["Forêt", "Mühle", "Étang"]


def test_an_exact_name_wins_over_one_in_another_case(saved):
    result = described(saved("ID ,T,t\na,0,0\na,9,2\n"), subject="id", time="t")
    assert (result.roles.subject, result.time.gaps.max) == ("ID", 2)


def test_identifiers_are_text(saved):
    ids = ["007", "7", "07", "NA", "12345678901234567890", "12345678901234567891", "a", "A ", " a"]
    result = followed(saved("id,t\n" + "".join(f"{label},0\n" for label in [*ids, ""])))
    assert (result.counts.subjects, result.counts.rows_excluded) == (8, 1)
    assert {"missing-code", "labels-differ-by-case"} <= findings(result).keys()


def test_each_excluded_row_has_one_reason_and_its_number(saved):
    table = saved("id,t,v,lab\na,0,1,x\n\na,1,NA,x\n,2,1,x\nb,.,1,x\nb,-99.0,1,x\nb,soon,1,z\nb,3,1,x\n")
    reading = followed(table, outcome="v", missing="-99", where="lab=x").reading
    assert [(e.reason, e.rows) for e in reading.exclusions] == [
        ("not selected by “lab”", (8,)),
        ("no value in “v”", (4,)),
        ("no label in “id”", (5,)),
        ("no time in “t”", (6, 7)),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,t\n", "no rows"),
        ("id,time\na,1\n", 'no column "t"'),
        ("id,t,t\na,1,2\n", "duplicate header"),
        ("id,t\na,1\na,2,3\na,4\n", "row 3: 3 cells"),
        ("id,t,v\na,1,5\na,2,6\na,3", "row 4: 2 cells"),
        ('id,t,v\na,1,x\na,2,"y\na,3,z\n', "row 3: a quote is not closed"),
        ("id,t\na,1\na,2\na,soon\n", 'row 4: "soon" in column "t"'),
        ("id,t\na,1\na,inf\n", "cannot be read as a time"),
        ('id,t\na,"1,250"\na,"2,500"\n', "decimal='comma'"),
        ("id,t\na,NA\n", "no rows left"),
        (b"PK\x03\x04rest", "looks like a .xlsx"),
        pytest.param("id,t\n" + "a" * 200_000 + ",1\n", "limit", id="long cell"),
        pytest.param("id,t" + ",c" * 30_000 + "\na,1" + ",0" * 30_000, "limit", id="many columns"),
    ],
)
def test_bad_input_names_its_cause(saved, content, message):
    with pytest.raises(AuditorError, match=message):
        followed(saved(content))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".dta", ".sav", ".xpt", ".sas7bdat", ".rds", ".csv.gz"])
def test_a_mislabelled_file_is_refused(saved, suffix):
    with pytest.raises(AuditorError, match="corrupt"):
        followed(saved("id,t\na,1\n", f"table{suffix}"))


def test_unpacking_stops_at_the_limit(saved, monkeypatch):
    monkeypatch.setattr(opening, "SMALL_BYTES", 1000)
    with pytest.raises(AuditorError, match="unpacks to more than the limit"):
        followed(saved(gzip.compress(b"id,t\n" + b"a,1\n" * 10**6), "table.csv.gz"))


def test_another_encoding_can_be_named(saved):
    assert described(saved("場所\n東\n西\n".encode("shift_jis")), site="場所", encoding="shift_jis").counts.sites == 2


CELLS = [
    "id",
    "t",
    "a",
    "1",
    "2.5",
    "1,5",
    "",
    " ",
    '"',
    "2024-01-05",
    "3/4/2021",
    "31.12.99",
    "Week 2",
    "NA",
    "-",
    "1e400",
    "10:30",
    "T",
    "Z",
    "+01",
    "é",
]


@given(
    st.lists(st.lists(st.sampled_from([*CELLS, ",", ",", ";", "\t"]), max_size=6).map("".join), max_size=7),
    st.booleans(),
    st.booleans(),
)
def test_any_text_gives_an_audit_or_a_message(tmp_path_factory, lines, declared, shaped):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text("\n".join(["id,t", *(f"a,{line}" for line in lines)] if shaped else lines), encoding="utf-8")
    with contextlib.suppress(AuditorError):
        counts = (followed(path) if declared else described(path)).counts
        assert 0 <= counts.rows_excluded < counts.rows <= len(lines)


@given(st.text("AB012 \n²", max_size=25))
def test_any_gal_text_gives_edges_or_a_message(text):
    with contextlib.suppress(AuditorError):
        first, second, areas = parse_gal(text, "map.gal")
        assert len(first) == len(second)
        assert set(first) <= set(areas)
