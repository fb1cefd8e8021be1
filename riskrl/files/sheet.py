"""A delimited file as a grid of text."""

import io
import os
import re
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

MOST_BYTES = 500_000_000
_STRAY_QUOTE = 'a stray " runs on into the next rows; delete it'


def read_sheet(path: str | os.PathLike) -> pd.DataFrame:
    """Without empty rows and columns. The index is the row number that a spreadsheet shows."""
    path = Path(path).expanduser()
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}; split it")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if not text.strip() or "\0" in text:
        raise ValueError("it holds no text; save the table as CSV")
    lines = text[:4000].splitlines()[:60] + text[-200_000:].splitlines()[-3:][:-1]
    sample = "\n".join(line[:1000] for line in lines if line.strip())
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
    separator = (dialect and dialect.delimiter) or "\x1f"
    width = 1 + max(line.count(separator) for line in text[:500_000].splitlines())
    try:
        grid = pd.read_csv(
            io.StringIO(text), sep=separator, header=None, names=range(width), index_col=False,
            dtype=object, na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except pd.errors.ParserError as error:
        if start := re.search(r"string starting at row (\d+)", str(error)):
            raise ValueError(f"row {int(start[1]) + 1}: {_STRAY_QUOTE}") from None
        raise
    grid.index += 1
    if len(grid) < text.count("\n"):  # a cell spans lines: a long heading, or swallowed rows
        for row, cells in grid.iterrows():
            if any(re.search(rf"\d\r?\n.*{re.escape(separator)}", cell) for cell in cells):
                raise ValueError(f"row {row}: {_STRAY_QUOTE}")
    filled = grid.to_numpy() != ""
    grid = grid.loc[filled.any(1), filled.any(0)]
    grid.attrs["separator"] = separator
    return grid


def as_sheet(frame: pd.DataFrame) -> pd.DataFrame:
    """The cells that a saved copy of `frame` would hold."""
    frame = frame.reset_index(drop=pd.api.types.is_integer_dtype(frame.index))
    headers = frame.columns.to_frame().to_numpy().T
    cells = np.vstack([headers, frame.astype(object).where(frame.notna(), "").to_numpy()])
    sheet = pd.DataFrame(np.frompyfunc(str, 1, 1)(cells), dtype=object)
    sheet.index += 1 - len(headers)
    sheet.attrs["separator"] = ","
    return sheet
