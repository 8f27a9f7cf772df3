"""Formats, packings, headers and footers: each gives the table that the clean file does."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import uuid
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.in_process import read
from unskew.frames import to_parquet
from unskew_engine.errors import InputError


def applicants(rows=40, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "town": random.choice(["Bad Ems", "Köln", "Bonn"], rows),
            "age": random.integers(18, 80, rows),
            "pay": random.integers(1000, 90000, rows) / 4,
            "band": random.choice(["≤50K", ">50K"], rows),
        }
    )


FRAME = applicants()
CSV = FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
SPACED = FRAME.to_csv(index=False, sep=" ")
AGE, PAY = FRAME["age"], FRAME["pay"]


def cells(table):
    return table.to_arrow().to_pydict()


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    with ZipFile(packed := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("loans.csv")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    return saved(book.save)


def as_r_writes(separator):
    frame = FRAME.set_axis([str(n) for n in range(1, len(FRAME) + 1)])
    return frame.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)


def parquet(table, **options):
    return saved(lambda file: pq.write_table(table, file, **options))


ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
SAME_TABLE = {
    "zip": zipped({"d/": "", "d/a.csv": CSV, "__MACOSX/d/._a.csv": "x", "README.txt": "Hello"}),
    "zipped workbook": zipped({"a.xlsx": workbook(ROWS)}),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "tar.gz": tarred(CSV.encode()),
    "packed Parquet": lzma.compress(FRAME.to_parquet()),
    "Feather": saved(FRAME.to_feather),
    "Stata": saved(lambda file: FRAME.to_stata(file, write_index=False, version=118)),
    "Stata labels": saved(
        lambda f: FRAME.astype({"town": "category"}).to_stata(f, write_index=False, version=118)
    ),
    "delta Parquet": parquet(
        pa.table(FRAME), use_dictionary=False, column_encoding={"town": "DELTA_BYTE_ARRAY"}
    ),
    "JSON array": FRAME.to_json(orient="records"),
    "indented JSON": FRAME.to_json(orient="records", indent=2),
    "wrapped JSON": json.dumps({"count": 40, "data": FRAME.to_dict("records")}, indent=1),
    "JSON of lists": json.dumps(FRAME.to_dict("list")),
    **{f"JSON by {way}": FRAME.to_json(orient=way) for way in ("columns", "index", "split")},
    "JSON Lines from an old Mac": FRAME.to_json(orient="records", lines=True).replace("\n", "\r"),
    "UTF-32": CSV.encode("utf-32"),
    "R": as_r_writes(" "),
    "R with tabs": as_r_writes("\t"),
    "spaces": SPACED,
    "a trailing space": SPACED.replace("K\n", "K \n", 1),
    "trailing spaces": SPACED.replace("\n", " \n"),
    "spaces and decimal commas": FRAME.to_csv(index=False, sep=" ", decimal=","),
    "aligned": "  " + SPACED.replace(" ≤", "    ≤").replace("\n", "\n "),
    "spaces before quotes": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "commas after rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "a comma after the header": HEADER + ",\n" + BODY,
    "index": FRAME.to_csv(),
    "repeating index": FRAME.set_axis([*range(10)] * 4).to_csv(),
    "column twice": pd.concat([FRAME, AGE], axis=1).to_csv(index=False),
    "column twice in a frame": to_parquet(pd.concat([FRAME, AGE], axis=1)).getvalue(),
    "source": CSV + "Source: the registry\n",
    "source with commas": CSV + "\nSource: Registry, Bonn, 2026\nAll figures are rounded\n",
    "source of full width": CSV + "Source: Registry, Bonn, Germany, 2026\n",
    "padded source": CSV + ",,,\nSource: the registry,,,\nFigures are rounded,,,\n",
    "lines of totals": CSV + f"40\n{PAY.sum()}\n(40 rows)\n",
    "totals": CSV + f"Total,{AGE.sum()},{PAY.sum()},\n",
    "bare totals": CSV + f",,{PAY.sum()},\n",
    "averages": CSV + f"Average,{AGE.mean():.1f},{PAY.mean():.2f},\n",
    "averages of all": CSV + f"Average,{AGE.mean():.1f},{PAY.mean():.2f},All\n",
    "padded count": CSV + "40,,,\n",
    "two indexes": FRAME.set_index([[0, 1] * 20, [*range(40)]]).to_csv(),
    "bare averages": CSV + f",{AGE.mean():.1f},{PAY.mean():.2f},\n",
    "averages in Polish": CSV + f"Średnia,{AGE.mean():.0f},{PAY.mean():.0f},-\n",
    "several summaries": CSV
    + f"Total,,{PAY.sum()},\nMean,{AGE.mean()},{PAY.mean()},\nMax,{AGE.max()},{PAY.max()},\n"
    + "Source: the registry\n",
    "units": f"{HEADER}\n,years,EUR,\n{BODY}",
    "units everywhere": f"{HEADER}\nname,years,EUR,class\n{BODY}",
    "questions": f"{HEADER}\nYour town?,Your age?,Your pay?,Your band?\n{BODY}",
    "groups": "Person,,Money,\n" + CSV,
    "repeated groups": "Person,Person,Money,Money\n" + CSV,
    "placeholders": "X1,X2,X3,Y\n" + CSV,
    "header twice": HEADER + "\n" + CSV,
    "pasted files": FRAME[:20].to_csv(index=False) + FRAME[20:].to_csv(index=False),
    "title with commas": "Loans, Bonn, 2026\n" + CSV,
    "comments": "# town, age, pay, and band\n" + CSV,
    "workbook with margins": workbook(
        [["Loans"], ["Person", None, "Money"], *ROWS, ["Mean", AGE.mean(), PAY.mean()], ["By HR"]],
        ["A1:D1", "A2:B2", "C2:D2", "A45:D45"],
    ),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_the_file_reads_like_the_clean_one(name):
    assert cells(read(SAME_TABLE[name])) == FRAME.to_dict("list")


@pytest.mark.parametrize("word", ["≤50K", "é", "€5", "Łódź", "東京", "naïve"])
def test_valid_utf_8_is_never_taken_for_another_encoding(word):
    assert cells(read(f"y,n\n{word},1\n>50K,2\n"))["y"] == [word, ">50K"]


@pytest.mark.parametrize(
    ("content", "setting", "spec", "rows"),
    [
        (zipped({"a.csv": CSV, "b.csv": "x,y\n1,2"}), "spec.member", {"member": "a.csv"}, 40),
        ("stadt,alter,lohn,stufe\n" + CSV, "spec.skip_rows", {"skip_rows": 1}, 40),
        (CSV + f"Bonn,{AGE.sum()},{PAY.sum()},>50K\n", "spec.footer_rows", {"footer_rows": 1}, 40),
        (CSV + f"Bonn,{AGE.sum()},{PAY.sum()},>50K\n", "spec.footer_rows", {"footer_rows": 0}, 41),
        (CSV + f"Bonn,{AGE.mean()},{PAY.mean()},\n", "spec.footer_rows", {"footer_rows": 1}, 40),
        (CSV + "Bonn,33\n", "spec.footer_rows", {"footer_rows": 1}, 40),
        (CSV.encode("utf-16-le"), "spec.encoding", {"encoding": "utf-16-le"}, 40),
    ],
    ids=range(7),
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(content, setting, spec, rows):
    with pytest.raises(InputError, match=setting):
        read(content)
    table = read(content, **spec)
    assert (table.names, table.rows) == (list(FRAME), rows)


@pytest.mark.parametrize(
    "last",
    [
        "Bonn,,,",
        ",33,,",
        "Ulm,33,5000,",
        "# Ulm,33,5000,>50K",
        "Max,33,5000,",
        "Total,33,5000,>50K",
        ",33,5000,",
    ],
)
def test_a_last_person_with_gaps_or_an_odd_name_is_kept(last):
    assert read(f"{CSV}{last}\n").rows == 41


@settings(max_examples=100)
@given(seed=st.integers(0, 10**6), rows=st.integers(2, 60), holes=st.sampled_from([0, 0.3]))
def test_no_person_is_taken_for_a_header_or_a_footer(seed, rows, holes):
    random = np.random.default_rng(seed)
    frame = applicants(rows, seed).assign(name=[f"P {n}x" for n in range(rows)])
    frame["flag"] = random.integers(2, size=rows)
    frame = frame[random.permutation(frame.columns)[: random.integers(2, 7)]]
    frame = frame.mask(random.random(frame.shape) < holes).dropna(how="all")
    if len(frame):
        table = read(frame.to_csv(index=False))
        assert (table.names, table.rows) == (list(frame), len(frame))


def test_spaces_can_surround_an_empty_cell():
    frame = applicants(300)
    frame.loc[250, "pay"] = None
    assert read(frame.to_csv(index=False, sep=" "))["pay"].missing.sum() == 1


def test_json_below_a_comment_is_not_read_as_csv():
    with pytest.raises(InputError, match="not valid JSON in line 1"):
        read("// loans\n" + FRAME.to_json(orient="records", lines=True))


def test_a_short_line_inside_the_table_is_still_refused():
    with pytest.raises(InputError, match="Line 42 has 1 cells"):
        read(CSV + "Bonn\n" + BODY)


def test_headings_tell_columns_of_one_name_apart():
    table = read("id,Pay,,Debt,\n,min,max,min,max\n1,2,3,4,5\n2,3,4,5,7\n")
    assert table.names == ["id", "Pay min", "Pay max", "Debt min", "Debt max"]


@pytest.mark.parametrize("name", ["Unnamed: 0", "index"])
def test_a_named_index_that_repeats_is_no_feature(name):
    table = read(FRAME.set_axis([*range(10)] * 4).to_csv(index_label=name))
    assert [column.name for column in table if column.identifies_rows] == [name]


def test_merged_cells_hold_for_all_their_rows():
    rows = [[], [None, "town", "n"], [None, "Bonn", 1], [None, None, 2], [None, None, 3]]
    table = read(workbook([*rows, [None, "Ulm", 4]], ["B3:B4"]))
    assert cells(table) == {"town": ["Bonn", "Bonn", None, "Ulm"], "n": [1, 2, 3, 4]}


@pytest.mark.parametrize("below", ["", "Source: us\n"])
def test_a_long_cell_is_read(below):
    note = "a, b\n" * 60_000 + "c"
    assert cells(read(f'note,n\n"{note}",1\nx,2\n{below}'))["note"] == [note, "x"]


def test_lists_uuids_and_records_are_read_as_a_csv_export_has_them():
    ids = [uuid.UUID(int=n) for n in (1, 2)]
    columns = {"tags": [["a", "b"], None], "home": [{"zip": 1.5}, {"zip": 2}]}
    expected = {"tags": ['["a", "b"]', None], "home.zip": [1.5, 2]}
    table = pa.table(columns | {"id": pa.array([each.bytes for each in ids], pa.uuid())})
    assert cells(read(parquet(table))) == expected | {"id": list(map(str, ids))}
    assert cells(read(pd.DataFrame(columns).to_json(orient="records", lines=True))) == expected


@settings(max_examples=100)
@given(
    st.sampled_from(["zip", "bz2", "xz", "zstd", "tar.gz", "JSON array", "R", "questions"]),
    st.floats(0, 1),
    st.integers(0, 9),
    st.binary(max_size=4),
)
def test_a_damaged_file_gives_a_table_or_a_message(name, where, cut, patch):
    sample = SAME_TABLE[name]
    sample = sample.encode() if isinstance(sample, str) else sample
    at = int(where * len(sample))
    try:
        assert read(sample[:at] + patch + sample[at + cut :]).rows > 0
    except InputError as error:
        assert error.message.endswith(".")


@pytest.mark.parametrize("name", ["Feather", "Stata"])
def test_a_file_that_is_cut_short_is_refused(name):
    with pytest.raises(InputError, match="cut short"):
        read(gzip.compress(SAME_TABLE[name][:300]))
