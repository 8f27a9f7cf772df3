"""A stored table is ordinary Parquet, and a text that repeats is never spelt out in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.writing import csv_chunks

TABLE = Table(
    [
        Column("note", "text", np.array([0, 1, -1, 0, 0, 0, 0]), pa.array(["a" * 50, "b"])),
        Column("id", "text", np.arange(7), pa.array(list("tuvwxyz"))),
        Column("word", "categorical", np.array([1, 1, 2, -1, 1, 1, 1]), pa.array(list("pqr"))),
        Column("day", "date", np.arange(7.0)),
        Column("time", "date", np.arange(7.0) / 4),
        Column("n", "numeric", np.arange(7.0)),
    ]
)


def test_other_programs_read_a_stored_table_with_its_types(tmp_path):
    TABLE.save(tmp_path / "stored")
    assert pq.read_table(tmp_path / "stored").equals(TABLE.to_arrow())


def test_tables_load_whether_or_not_their_texts_were_spelt_out(tmp_path):
    TABLE.save(tmp_path / "coded")
    pq.write_table(TABLE.to_arrow(), tmp_path / "spelt", row_group_size=3)
    for name in ("coded", "spelt"):
        loaded = Table.load(tmp_path / name)
        assert loaded.profile() == TABLE.profile()
        assert loaded.to_arrow().to_pydict() == TABLE.to_arrow().to_pydict()


def test_long_texts_that_repeat_stay_small_on_disk_and_in_a_download(tmp_path):
    texts = pa.array([np.random.default_rng(n).bytes(2000).hex() for n in range(500)])
    Table([Column("note", "text", np.arange(20_000) % 500, texts)]).save(tmp_path / "stored")
    assert (tmp_path / "stored").stat().st_size < 2 * texts.nbytes
    sizes = list(map(len, csv_chunks(tmp_path / "stored")))
    assert sum(sizes) == len('"note"\n') + 20_000 * 4003
    assert max(sizes) < 20_000_000
