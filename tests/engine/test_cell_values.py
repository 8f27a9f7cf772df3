"""Numbers, dates, stray values and sentinels get the value that their writer meant."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.test_file_layouts import cells, parquet, workbook
from tests.support.in_process import read
from unskew.frames import to_parquet
from unskew_engine.errors import InputError
from unskew_engine.tables.reading.column_types import with_missing


def column(values, **spec):
    return read("x,n\n" + "".join(f'"{value}",1\n' for value in values), **spec)["x"]


def beside_commas(numbers):
    return {"x": numbers, "y": ["12,5", "3,25"]}


@pytest.mark.parametrize("spec", [{}, {"missing": ["-999"]}, {"decimal": ","}])
@pytest.mark.parametrize(
    "content",
    [
        workbook([["x", "y"], [1.234, "12,5"], [5.678, "3,25"]]),
        workbook([["x", "y"], [1.234, 12.5], ["5,678", "3,25"]]),
        parquet(pa.table(beside_commas(pa.array([1.234, 5.678], pa.float32())))),
        parquet(pa.table(beside_commas([1.234, 5.678]))),
        parquet(pa.table(beside_commas([Decimal("1.234"), Decimal("5.678")]))),
        to_parquet(pd.DataFrame(beside_commas([1.234, 5.678]), dtype=object)).getvalue(),
        '{"x": 1.234, "y": "12,5"}\n{"x": 5.678, "y": "3,25"}\n',
    ],
    ids=range(7),
)
def test_a_cell_that_is_stored_as_a_number_is_never_guessed_at(content, spec):
    assert cells(read(content, **spec)) == {"x": [1.234, 5.678], "y": [12.5, 3.25]}


def test_a_percentage_is_the_share_that_a_workbook_holds():
    assert column(["12%", "12.3 %", "-0.7%", "0"]).values.tolist() == [0.12, 0.123, -0.007, 0]
    assert column(["12,5%", "(3%)"]).values.tolist() == [0.125, -0.03]
    with pytest.raises(InputError, match="line 3 has no percent sign"):
        column(["12%", "15"])


@pytest.mark.parametrize(
    "spelling",
    ["18NOV1956", "18nov1956:00:00:00", "November 18th, 1956", "Sun, 18 Nov 1956", "18/Nov/1956"],
)
def test_a_date_with_its_month_in_letters_is_a_date(spelling):
    assert column([spelling]).distinct_values() == ["1956-11-18"]


@pytest.mark.parametrize("spelling", ["11/18/56", "18.11.56", "18-Nov-56", "18NOV56"])
def test_a_century_in_doubt_is_asked_for(spelling):
    with pytest.raises(InputError, match=r"line 2 .* spec\.latest_year"):
        column([spelling])
    assert column([spelling], latest_year=2010).distinct_values() == ["1956-11-18"]
    assert column([spelling], latest_year=2060).distinct_values() == ["2056-11-18"]


def test_two_digits_that_leave_no_doubt_are_read():
    assert column(["11/18/86", "1/31/27"]).distinct_values() == ["1986-11-18", "2027-01-31"]


def test_one_column_of_dates_settles_the_order_in_another():
    table = read("a,b\n01/02/2027,31/01/2027\n")
    assert table["a"].distinct_values() == ["2027-02-01"]


AMOUNTS = [n * 7 + 0.5 for n in range(90)]
DAYS = [f"2026-03-{n:02}" for n in range(1, 28)]


@pytest.mark.parametrize(
    ("values", "strays"),
    [
        (AMOUNTS, ["Exempt"] * 11),
        (AMOUNTS, ["Exempt"] * 200),
        (AMOUNTS, ["Exempt", "refused", "1O", "see note"]),
        (AMOUNTS, [f"{n} or so" for n in range(15)]),
        ([*range(12)] * 8, ["Exempt"] * 12),
        (DAYS, ["Exempt"] * 4),
    ],
)
def test_many_strays_get_the_message_that_one_does(values, strays):
    with pytest.raises(InputError, match=f"something else in line {len(values) + 2}"):
        column([*values, *strays])
    assert column([*values, *strays], missing=strays).missing.sum() == len(strays)


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3, "4+"],
        [*range(12), "12+"],
        [*range(250, 350), *(f"V{n}" for n in range(20))],
        [*range(11), *"abcdefghijkl"],
    ],
)
def test_categories_that_include_numbers_stay_categories(values):
    assert column(values * 10).type == "categorical"


KINDS = [
    ["1", "2.5", "-999", "-999.0", ""],
    ["2027-01-31", "1900-01-01", "2026-12-01 10:30"],
    ["31/01/2027", "01/01/1900", "13/12/2026"],
    ["31JAN2027", "01JAN1900", "never"],
    ["1", "2", "3.5", "never"],
    ["yes", "no", "Never", "-999", "-999.0"],
    ["007", "12", "0"],
]


@settings(max_examples=60)
@given(
    values=st.sampled_from(KINDS).flatmap(lambda kind: st.permutations(kind * 2)),
    words=st.sets(st.sampled_from(["-999", "1900-01-01", "1/1/1900", "never", "007"]), min_size=1),
)
def test_inherited_sentinels_act_as_if_the_file_was_read_with_them(values, words):
    text, words = "n,x\n" + "".join(f"1,{value}\n" for value in values), sorted(words)
    inherited, direct = with_missing(read(text), words), read(text, missing=words)
    assert (inherited["x"].type, cells(inherited)) == (direct["x"].type, cells(direct))
    assert inherited["x"].keys == direct["x"].keys


@pytest.mark.parametrize("word", ["1900-01-01", "01/01/1900", "1 Jan 1900", "19000101"])
def test_a_date_is_missing_in_any_spelling(word):
    text = "x,n\n01.01.1900,1\n31.01.2027,1\n"
    for table in (read(text, missing=[word]), with_missing(read(text), [word])):
        assert table["x"].missing.tolist() == [True, False]


def test_a_declared_type_outlasts_inherited_sentinels():
    table = with_missing(read("x,n\n1,1\n2,1\n-9,1\n", types={"x": "categorical"}), ["-9"])
    assert (table["x"].type, table["x"].keys) == ("categorical", ["1", "2"])
