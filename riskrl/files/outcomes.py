"""One column of numbers from a table."""

import os
import re

import numpy as np
import pandas as pd

from riskrl.checks import unknown
from riskrl.files.dates import is_date
from riskrl.files.numbers import is_missing, is_number, read_numbers
from riskrl.files.sheet import read_sheet

_SUMMARY = r"(?:(?:grand |sub[ -]?)?totals?|sum|mean|average):?"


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
    numeric = sheet.iloc[:200].map(lambda cell: is_number(cell) and not is_date(cell))
    if not numeric.any(axis=None):
        raise ValueError("it holds no numbers")
    first = _first_row(sheet, numeric)
    if first == 0 and str(column) in sheet.iloc[0].tolist() and not _is_place(column, sheet):
        first = 1  # a heading that is a number
    headings = sheet.iloc[first - 1].str.strip() if first else sheet.iloc[0].map(lambda _: "")
    body = sheet.iloc[first:]
    split = sheet.attrs["separator"] == "," and headings.ne("").tolist() == [True, False]
    if split and body.iloc[:, 1].str.fullmatch(r"\d*").all():  # one column with decimal commas
        joined = (body.iloc[:, 0] + "," + body.iloc[:, 1]).str.rstrip(",")
        body, headings = joined.to_frame(body.columns[0]), headings.iloc[:1]
    _require_headed(body, headings)

    place = _chosen(headings, numeric.iloc[first:], column)
    cells = body[[place]]
    cells.attrs = sheet.attrs
    if is_missing(heading := headings[place]) and heading:
        raise ValueError(f"row {sheet.index[first - 1]}: {heading!r} is not a number; delete it")
    values = read_numbers(cells, decimal, "decimal")[:, 0]
    _require_outcomes(body, place, values, headed=first > 0)
    return heading or str(column or 1 + headings.index.get_loc(place)), values


def _first_row(sheet: pd.DataFrame, numeric: pd.DataFrame) -> int:
    """The first that is as full of numbers as most, or the rows above it that are data too."""
    counts = numeric.sum(axis=1).to_numpy()
    usual = first = int(np.argmax(counts >= np.median(counts[counts > 0]) // 1))
    valued = numeric.iloc[usual]
    while first > 0:
        cells, numbers = sheet.iloc[first - 1], numeric.iloc[first - 1]
        # A rolling mean is empty at first, while a heading has words where its column has numbers.
        partly = numbers[valued].any() and (numbers | cells.map(is_missing))[valued].all()
        texts_fit = ((cells != "") | (sheet.iloc[usual] == ""))[~valued].all()
        if not ((partly and texts_fit) or (first > 1 and _is_bad_row(sheet.iloc[first - 2 :][:3]))):
            break
        first -= 1
    return first


def _is_bad_row(rows: pd.DataFrame) -> bool:
    """Whether the middle one of three rows is data, and not the heading of the last."""
    above, middle, _ = ("".join(row) for row in rows.to_numpy())
    filled = (rows != "").sum(axis=1).tolist()
    if filled[0] < filled[2] or rows.index[1] > rows.index[0] + 1:  # a title
        return False
    return filled[2] > 1 or len(above.split()) == 1 or any(map(str.isdigit, middle))


def _is_place(column: object, table: pd.DataFrame | pd.Series) -> bool:
    return str(column).isdigit() and 1 <= int(str(column)) <= table.shape[-1]


def _chosen(headings: pd.Series, numeric: pd.DataFrame, column: str | int | None) -> int:
    names = {heading or str(i): c for i, (c, heading) in enumerate(headings.items(), 1)}
    if column is None:
        found = [name for name, c in names.items() if numeric[c].mean() > 0.3]
        found = [name for name in found if headings[names[name]]] or found
        if len(found) != 1:
            raise ValueError(
                f"choose among its columns with column=NAME: {', '.join(found or names)}"
            )
        column = found[0]
    matches = [c for c, heading in headings.items() if heading.lower() == str(column).lower()]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are called {column}; give column= its number")
    if not matches and not _is_place(column, headings):
        raise unknown("column", column, names)
    return int(str(matches[0] if matches else headings.index[int(column) - 1]))


def _require_headed(body: pd.DataFrame, headings: pd.Series) -> None:
    """A separator inside a number spills its last digits into a column that most rows lack."""
    spilt = body.iloc[:, -1].str.fullmatch(r"\d[\d.]*")
    if len(headings) > 1 and not headings.iloc[-1] and (headings != "").any() and spilt.any():
        raise ValueError(
            f"row {body.index[spilt.argmax()]} has more cells than there are headings; quote any "
            "number that holds a separator, or give the last column a heading"
        )


def _require_outcomes(body: pd.DataFrame, place: int, values: np.ndarray, headed: bool) -> None:
    """Each row must be one outcome. Leaving one out could leave out the very tail."""
    rows, cells, others = body.index, body[place].str.strip(), body.drop(columns=place)
    steps = np.diff(rows)
    if others.empty and len(gaps := np.flatnonzero(steps > steps.min(initial=2))):
        raise ValueError(f"row {rows[gaps[0]] + 1} has no outcome; fill it in, or delete the row")
    if np.isnan(values).any():
        row = rows[np.isnan(values).argmax()]
        raise ValueError(f"row {row} has no outcome; fill it in, or delete the row")

    summaries = np.zeros(len(rows), bool)
    for _, labels in others.items():
        names = [x for x in labels.unique() if re.fullmatch(_SUMMARY, x.strip(), re.I)]
        summaries |= labels.isin(names).to_numpy()
    for end, rest in ((-1, values[:-1]), (0, values[1:])):
        summaries[end] |= _is_sum(values[end], rest)
    if summaries.any():
        raise ValueError(f"row {rows[summaries.argmax()]} sums up the others; delete it")

    rest = values[1:]
    if not headed and len(rest) and re.fullmatch(r"0|(19|20)\d\d", cells.iloc[0]):
        far = abs(values[0] - rest.mean()) > 2 * np.ptp(rest) > 0
        if far or not cells.iloc[1:].str.isdigit().any():
            raise ValueError(
                f"row {rows[0]}: {cells.iloc[0]!r} may be a heading; write a word in its place, "
                "or add a heading above it"
            )


def _is_sum(value: float, rest: np.ndarray) -> bool:
    """Small whole numbers may add up by chance, unless the sum lies beyond all of them."""
    if np.count_nonzero(rest) < 4 or abs(value - rest.sum()) > 1e-6 * abs(value):
        return False
    return bool(abs(value) > np.abs(rest).max() or len(np.unique(rest % 1)) > 4)
