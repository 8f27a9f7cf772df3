import gzip
import io
from itertools import count

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.in_process import read, table_of
from unskew_engine.errors import InputError
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.table import Table
from unskew_engine.tables.writing import csv_chunks
from unskew_schemas.patterns import Predicate

CLEAN = "town,pay,ok\nKöln,1200.5,yes\nBonn,,no\nKöln,-3,yes\n"
EXPECTED = {"town": ["Köln", "Bonn", "Köln"], "pay": [1200.5, None, -3], "ok": ["yes", "no", "yes"]}


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def cells(table):
    return table.to_arrow().to_pydict()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1200.5", '"$1,200.50"'),
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-3,yes", "-3,YES "),
        CLEAN.replace("\nBonn", "\n\n,,\nBonn") + "   \n",
        "Loans in 2026\n\n" + CLEAN,
        "Loans in 2026,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        pd.DataFrame(EXPECTED, index=[7, 3, 5]).to_parquet(),
        pd.DataFrame(EXPECTED)
        .astype({"ok": pd.CategoricalDtype(["unused", "yes", "no"])})
        .to_parquet(),
        CLEAN.replace("\n", "\r"),
        ("Loans\r\n\r\n" + CLEAN.replace(",", "\t")).encode("utf-16"),
        gzip.compress(CLEAN.encode("cp1252"), mtime=0),
        pd.DataFrame(EXPECTED).to_json(orient="records", lines=True).replace("-3.0", '"-3"') + "\n",
        workbook(
            notes=[["Read me"]],
            data=[["Loans"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)],
        ),
    ],
    ids=count(),
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(content):
    assert cells(read(content)) == EXPECTED


def test_words_that_look_like_something_else_stay_as_written():
    table = read("country,zip,sex,n\nNA,01234,F,1\nNone,98765,F,NA\n?,00001,F,3\n")
    assert cells(table) == {
        "country": ["NA", "None", "?"],
        "zip": ["01234", "98765", "00001"],
        "sex": ["F", "F", "F"],
        "n": [1, None, 3],
    }


@pytest.mark.parametrize(
    "layout", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%d 00:00"]
)
def test_dates_read_alike_however_they_are_spelt(layout):
    dates = ["2027-01-02", "2026-12-31"]
    frame = pd.DataFrame({"day": pd.to_datetime(dates), "n": [1, 2]})
    for table in (read(frame.to_csv(index=False, date_format=layout)), table_of(frame)):
        assert table["day"].type == "date"
        assert [day.isoformat() for day in cells(table)["day"]] == dates


def test_times_are_kept_in_utc_and_can_be_compared(tmp_path):
    times = ["2027-01-02T03:30:00+01:00", "2027-01-02 2:30 PM", "n/a", "2027-01-03 00:00:00.25Z"]
    read("at,n\n" + "".join(f"{time},1\n" for time in times)).save(tmp_path / "stored")
    table = Table.load(tmp_path / "stored")
    expected = ["2027-01-02T02:30:00", "2027-01-02T14:30:00", "2027-01-03T00:00:00.250000"]
    assert table["at"].distinct_values() == expected
    for op, rows in {"=": [1], "<=": [0, 1], ">": [3]}.items():
        holds = covers([Predicate(column="at", op=op, value=expected[1])], table)
        assert np.flatnonzero(holds).tolist() == rows


def test_the_spec_overrides_what_is_detected():
    spec = {"columns": ["code", "word"], "types": {"CODE": "categorical"}, "missing": ["?"]}
    table = read("1,?\n2.0,x\n2,x\n2,x\n", **spec)
    assert cells(table) == {"code": ["1", "2", "2", "2"], "word": [None, "x", "x", "x"]}


def test_ids_and_free_text_are_told_from_measurements():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "n": random.permutation(100),
            "customer_id": random.integers(10**8, size=100),
            "note": [f"called on day {day}" for day in range(100)],
            "paid": random.integers(10**8, size=100),
        }
    )
    assert [c.name for c in table_of(frame) if c.identifies_rows] == ["n", "customer_id", "note"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a\n1\n2\n", "single column"),
        ("a,a\n1,2\n", "Columns 1 and 2"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 has 2 cells"),
        ("a,b,c\n1,2,3,4\n5,6,7,8\n", "Line 2 has 4 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,z\n', "quote"),
        ("a;b\n1.234;x\n5.678;y\n", "spec.decimal"),
        ("39,Male\n50,Female\n38,Male\n", "spec.columns"),
        ("a,b\n" + "".join(f"{n},x\n" for n in range(20)) + "1O,x\n", "something else in line 22"),
        ("a,b\n01/02/2027,x\n03/02/2027,y\n", "line 2 of column 'a' is ambiguous"),
        ("a,b\n" + "2027-01-05,x\n" * 20 + "2027-02-30,y\n", "something else in line 22"),
        ("Title\na,b\n\n13/02/2027,x\n" + '01/02/2027,"y\ny"\n' + "02/13/2027,z\n", "line 7"),
        ('{"a": 1}\n[1]\n', "Line 2 is not one JSON object"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (workbook(a=[["x", "y"], [1, 2]], b=[["x", "y"], [3, 4]]), "'a', 'b'. Set spec.sheet"),
        (b"PAR1 cut short", "damaged"),
        (b"\x00\x01\x02\xff" * 50, "not CSV"),
        (pd.DataFrame({"a": [1, np.inf], "b": [1, 2]}).to_parquet(), "infinite in data row 2"),
    ],
    ids=count(),
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_the_bank_file_reads_as_its_user_saved_it(datasets):
    table = read((datasets["real/adult"].path("train").parent / "bank-additional.csv").read_bytes())
    assert table.rows == 4119
    assert table["cons.price.idx"].values[0] == 92.893


@given(st.text(alphabet='ab1.,;"\n\r\t -', max_size=60) | st.binary(max_size=60))
def test_any_file_gives_a_table_or_a_message(content):
    try:
        assert read(content).rows > 0
    except InputError as error:
        assert error.message.endswith(".")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_numbers_survive_storage_and_csv_exactly(tmp_path, numbers):
    table_of(pd.DataFrame({"x": numbers, "word": "w"})).save(tmp_path / "stored")
    assert Table.load(tmp_path / "stored")["x"].values.tolist() == numbers
    text = io.BytesIO(b"".join(csv_chunks(tmp_path / "stored")))
    assert pd.read_csv(text, dtype=str)["x"].map(float).tolist() == numbers


def test_a_formula_stays_text_in_csv(tmp_path):
    read("=sum,n\n=1+1,-2\n@cmd,3\n-A1,4\n-1-5,5\n").save(tmp_path / "stored")
    frame = pd.read_csv(io.BytesIO(b"".join(csv_chunks(tmp_path / "stored"))))
    assert frame.to_dict("list") == {
        "'=sum": ["'=1+1", "'@cmd", "'-A1", "-1-5"],
        "n": [-2, 3, 4, 5],
    }


def test_settings_that_cannot_be_detected_can_be_given():
    assert cells(read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250"))["a"] == ["Łódź"]
    assert cells(read(workbook(a=[["x", "y"], [1, 2]], b=[["x", "y"], [3, 4]]), sheet="b"))[
        "x"
    ] == [3]
    assert read("a,b\n20270131,1\n", types={"a": "date"})["a"].distinct_values() == ["2027-01-31"]


def test_what_is_odd_far_down_a_long_file_is_still_seen():
    table = read(("n,code,town\n" + "1.5,12,Bonn\n" * 200_000 + "NA,007,Köln\n").encode("cp1252"))
    last = cells(table.take(slice(-1, None)))
    assert last == {"n": [None], "code": ["007"], "town": ["Köln"]}
    with pytest.raises(InputError, match="something else in line 200002"):
        read("n,m\n" + "".join(f"{n}.5,1\n" for n in range(200_000)) + "1O.5,1\n")


SAMPLES = [
    CLEAN.encode(),
    gzip.compress(CLEAN.encode(), mtime=0),
    pd.DataFrame(EXPECTED).to_parquet(),
    pd.DataFrame(EXPECTED).to_json(orient="records", lines=True).encode(),
    b"day;n\n31.01.2027 10:00;1,5\n01.02.2027;2\n",
]


@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_of_any_format_gives_a_table_or_a_message(sample, where, cut, patch):
    at = int(where * len(sample))
    try:
        assert read(sample[:at] + patch + sample[at + cut :]).to_arrow().num_rows > 0
    except InputError as error:
        assert error.message.endswith(".")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("word", ["plain", '"a, b"', '"two\nlines"'])
def test_a_note_below_the_table_changes_nothing(word, ending):
    rows = (
        f"{n / 7 if n % 9 else 'NA'},{n % 3},{word},w{n}\n" + ",,,\n" * (n == 50)
        for n in range(300)
    )
    text = ("Title\n\nx,code,word,id\n" + "".join(rows)).replace("\n", ending)
    whole = cells(read(text))
    assert cells(read(text + "Source: a survey" + ending)) == whole
    assert len(whole["x"]) == 300


@pytest.mark.parametrize("odd", ["a\0b", "a" * 1001], ids=["NUL", "long"])
def test_a_value_that_no_pattern_could_name_makes_its_column_text(odd):
    assert table_of(pd.DataFrame({"word": [odd, "b"] * 5, "n": 1}))["word"].type == "text"
