"""Writes the files beside it. It needs pandas, pyarrow, openpyxl, polars and duckdb."""

import io
import os
import zipfile
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = range(24)
TABLE = pd.DataFrame(
    {
        "age": pd.array([None if row == 5 else 20 + row * 37 % 50 for row in ROWS], "Int16"),
        "dose": [None if row == 3 else row * 7 % 23 / 10 for row in ROWS],
        "ward": pd.Categorical(
            [["north", "south", 'a, "b"', None][row * 5 % 7 % 4] for row in ROWS]
        ),
        "smokes": [row % 3 == 0 for row in ROWS],
        "seen": [date(2024, 2, 28) + timedelta(row % 3 * (row % 2)) for row in ROWS],
        "outcome": ["ill" if row * 17 % 23 > 11 else "well" for row in ROWS],
    }
)


def write_table_as_parquet() -> None:
    narrow = TABLE.astype({"dose": "float32"})
    narrow.set_axis([row * row for row in ROWS]).to_parquet("pandas.parquet", row_group_size=13)
    TABLE.set_index("age").to_parquet("indexed.parquet", compression="lz4")
    table = pa.Table.from_pandas(TABLE).replace_schema_metadata()
    pl.from_arrow(table).write_parquet("polars.parquet", compression="zstd")
    exact = duckdb.from_arrow(table).select("* replace (dose::decimal(4, 2) as dose)")
    exact.query("t", "copy t to 'duckdb.parquet' (compression gzip, parquet_version v2)")
    pq.write_table(
        table,
        "delta.parquet",
        compression=None,
        store_schema=False,
        use_dictionary=False,
        data_page_version="2.0",
        column_encoding={
            "age": "DELTA_BINARY_PACKED",
            "dose": "BYTE_STREAM_SPLIT",
            "ward": "DELTA_LENGTH_BYTE_ARRAY",
            "outcome": "DELTA_BYTE_ARRAY",
        },
    )


def write_types() -> None:
    moments = [datetime(1969, 12, 31, 23, 59, 59, 250000), datetime(2000, 2, 29)]
    columns = {
        "x": [1.0, 2.0],
        "i8": pa.array([-128, None], pa.int8()),
        "u32": pa.array([2**32 - 1, 0], pa.uint32()),
        "u64": pa.array([2**64 - 1, 0], pa.uint64()),
        "f16": np.array([0.1, np.nan], "float16"),
        "decimal": pa.array([Decimal("-0.05"), Decimal("12.30")], pa.decimal128(30, 2)),
        "time": [time(1, 2, 3, 4), time(0)],
        "moment": pa.array(moments, pa.timestamp("ns")),
        "utc": pa.array(moments, pa.timestamp("ms", timezone.utc)),
        "uuid": pa.array([UUID(int=2**127 + 255).bytes, None], pa.uuid()),
        "null": [None, None],
        "list": [[1, 2], []],
        "struct": [{"a": 1, "b": 2}, None],
        "bytes": [b"\xff", b""],
        "y": [0, 1],
    }
    small = {"store_schema": False, "write_statistics": False}
    pq.write_table(pa.table(columns), "types.parquet", **small)
    spark = pa.table({name: columns[name] for name in ["x", "moment"]})
    pq.write_table(spark, "int96.parquet", flavor="spark", **small)
    pq.write_table(spark, "brotli.parquet", compression="brotli", **small)


def write_workbook() -> None:
    header = list(TABLE)
    rows = TABLE.astype(object).where(TABLE.notna(), None).to_numpy().tolist()
    book = openpyxl.Workbook()
    book.active.title, book.active.sheet_state = "Hidden", "hidden"

    def add(name: str, rows: list[list[object]]) -> None:
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)

    add("Plain", [header, *rows])
    typed = [[None, None, *row] for row in rows]
    typed[0][2], typed[1][2], typed[3][3], typed[4][3] = " 20 ", "=50+7", "#N/A", "0,5"
    titles = [["Ward study"], [None, "Exported", date(2024, 5, 3)], [], [None] * 4 + ["Patients"]]
    add("Report", [*titles, [None, None, *header], *typed[:9], [], *typed[9:]])
    add("Bare", [["made", "by", "the", "ward", "in", "May"], *rows])
    notes = [[row, "two\nlines", "=1+1", row % 2] for row in range(8)]
    notes[6][0] = "#DIV/0!"
    add("Faults", [[], ["x", "note", "formula", "y"], *notes])
    moments = [datetime(2024, 2, 29, 13, 5, 7), time(6, 30), timedelta(hours=36), date(1900, 2, 28)]
    add("Times", [["x", "when"], *([1, moment] for moment in moments)])
    add("Empty", [])
    book.active = 1

    # Excel stores a formula's value beside it, and openpyxl does not.
    book.save(saved := io.BytesIO())
    with (
        zipfile.ZipFile(saved) as parts,
        zipfile.ZipFile("book.xlsx", "w", zipfile.ZIP_DEFLATED) as out,
    ):
        for name in parts.namelist():
            out.writestr(name, parts.read(name).replace(b"50+7</f><v />", b"50+7</f><v>57</v>"))


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    TABLE.to_csv("table.csv", index=False)
    write_table_as_parquet()
    write_types()
    write_workbook()
