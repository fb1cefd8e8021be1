"""One column of numbers from a table."""

import os

import numpy as np
import pandas as pd

from riskrl.checks import unknown
from riskrl.files.dates import is_date
from riskrl.files.numbers import is_missing, is_number, read_numbers
from riskrl.files.sheet import read_sheet


def read_outcomes(
    path: str | os.PathLike, column: str | int | None = None, decimal: str | None = None
) -> tuple[str, np.ndarray]:
    """The column's heading and its numbers. Unless named, it is the only numeric one."""
    try:
        return _column(path, column, decimal)
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None


def _column(
    path: str | os.PathLike, column: str | int | None, decimal: str | None
) -> tuple[str, np.ndarray]:
    sheet = read_sheet(path)
    top = sheet.iloc[:200]
    numeric = top.map(lambda cell: is_number(cell) and not is_date(cell))
    if not numeric.any(axis=None):
        raise ValueError("it holds no numbers")
    # The table starts with the first row that is as full of numbers as most.
    counts = numeric.sum(axis=1).to_numpy()
    first = int(np.argmax(counts >= np.median(counts[counts > 0]) // 1))
    while first > 1 and _is_bad_row(top.iloc[first - 2 : first + 1]):
        first -= 1
    headed = first > 0
    headings = top.iloc[first - 1].str.strip() if headed else top.iloc[0].map(lambda _: "")
    body = sheet.iloc[first:]
    split = sheet.attrs["separator"] == "," and headings.ne("").tolist() == [True, False]
    if split and body.iloc[:, 1].str.fullmatch(r"\d*").all():  # one column with decimal commas
        joined = (body.iloc[:, 0] + "," + body.iloc[:, 1]).str.rstrip(",")
        body, headings = joined.to_frame(body.columns[0]), headings.iloc[:1]

    names = {heading or str(i): c for i, (c, heading) in enumerate(headings.items(), 1)}
    if column is None:
        found = [name for name, c in names.items() if numeric[c].iloc[first:].mean() > 0.3]
        found = [name for name in found if headings[names[name]]] or found
        if len(found) != 1:
            raise ValueError(
                f"choose among its columns with column=NAME: {', '.join(found or names)}"
            )
        column = found[0]
    matches = [c for c, heading in headings.items() if heading.lower() == str(column).lower()]
    if not matches and str(column).isdigit():
        matches = list(headings.index[int(column) - 1 : int(column)])
    if len(matches) != 1:
        raise (
            unknown("column", column, names)
            if not matches
            else ValueError(
                f"{len(matches)} columns are called {column}; give column= its number instead"
            )
        )
    cells = body[matches]
    cells.attrs = sheet.attrs
    labels = body.iloc[-1].str.strip().str.lower().str.rstrip(":")
    if labels.isin(["total", "sum", "mean", "average", "summe"]).any():
        raise ValueError(f"row {body.index[-1]} sums up the others; delete it")
    values = read_numbers(cells, decimal, "decimal")[:, 0]
    if headed and is_missing(heading := headings[matches[0]]) and heading:
        raise ValueError(f"row {top.index[first - 1]}: {heading!r} is not a number; delete it")
    if np.isnan(values).any():  # leaving it out could leave out the very tail
        row = body.index[np.isnan(values).argmax()]
        raise ValueError(f"row {row} has no outcome; fill it in, or delete the row")
    return headings[matches[0]] or str(column), values


def _is_bad_row(rows: pd.DataFrame) -> bool:
    """Whether the middle one of three rows is data, and not the heading of the last."""
    above, middle, _ = ("".join(row) for row in rows.to_numpy())
    filled = (rows != "").sum(axis=1).tolist()
    if filled[0] < filled[2] or rows.index[1] > rows.index[0] + 1:  # a title
        return False
    return filled[2] > 1 or len(above.split()) == 1 or any(map(str.isdigit, middle))
