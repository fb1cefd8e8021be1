"""Where a sheet keeps its dates and its headings, among titles and notes."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from riskrl.files.columns import key
from riskrl.files.dates import fits, is_date
from riskrl.files.numbers import is_number

_SERIAL, _UNIX = r"[2-6]\d{4}(?:\.0*)?", r"(?:[3-9]|[12]\d)\d{8}(?:\d{3})?"
_PLAIN = re.compile(r"|\d{1,3}|\d+\.\d+")  # surely no date, and quick to see
_MONTH = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])"


def dated_parts(sheet: pd.DataFrame, date_format: str | None, option: str) -> list[pd.DataFrame]:
    """Tables side by side, each with its own dates, as separate sheets; usually just one."""
    if not (columns := _date_columns(sheet, date_format)):
        columns = _date_columns(sheet := _with_dates_spelt(sheet), None)
    if not columns:
        raise ValueError(f"no column holds dates; write them like 2024-01-31, or set {option}")
    places = [sheet.columns.get_loc(column) for column in columns]
    starts = [0] + [b for a, b in pairwise(places) if a + 1 < b < sheet.shape[1] - 1]
    parts = [sheet.iloc[:, a:b] for a, b in pairwise([*starts, sheet.shape[1]])]
    return [part[(part != "").any(axis=1)] for part in parts] if len(parts) > 1 else [sheet]


def _is_dated(cell: str, date_format: str | None) -> bool:
    return is_date(cell) or bool(date_format and fits(cell, date_format))


def _date_columns(sheet: pd.DataFrame, date_format: str | None) -> list[int]:
    top = sheet.iloc[:60]
    counts = top.map(lambda cell: not _PLAIN.fullmatch(cell) and _is_dated(cell, date_format)).sum()
    found = counts.index[counts > len(top) / 4].tolist()
    # Eight digits after the first dates are a volume that happens to look like one.
    return found[:1] + [c for c in found[1:] if not top[c].str.isdigit().any()]


def dated_table(
    sheet: pd.DataFrame, date_format: str | None, dropped: Counter[str]
) -> tuple[int, pd.DataFrame, pd.DataFrame]:
    """The column of dates, the rows of headings over the other columns, and the dated rows."""
    when = _date_columns(sheet, date_format)[0]

    def has_number(row: int) -> bool:
        return any(map(is_number, sheet.loc[row].drop(when)))

    codes, texts = pd.factorize(sheet[when].to_numpy())
    has_date = np.array([_is_dated(text, date_format) for text in texts])[codes]
    # A title may hold a date too, but the headings come after it.
    priced = next((i for i in np.flatnonzero(has_date) if has_number(sheet.index[i])), None)
    if priced is None or has_date[:priced].all():
        raise ValueError(
            "it needs a row of headings, such as Date,AAA,BBB, and then rows of prices"
        )
    first, last = np.flatnonzero(~has_date[:priced])[-1] + 1, np.flatnonzero(has_date)[-1]
    for place in first + np.flatnonzero(~has_date[first:]):
        row, cell = sheet.index[place], sheet[when].iloc[place]
        if has_number(row) and (place < last or not cell.strip()[:1].isalpha()):
            raise ValueError(f"row {row}: {cell!r} is not a date; correct it, or delete the row")
        dropped["without a date"] += 1
    headers = sheet.iloc[max(0, first - 3) : first].drop(columns=when)
    headers = headers[(headers != "").any(axis=1)]
    above = sheet[when].iloc[first - 1]
    if headers.empty or (any(map(str.isdigit, above)) and has_number(sheet.index[first - 1])):
        raise ValueError(f"row {sheet.index[first - 1]}: {above!r} is neither a heading nor a date")
    return int(str(when)), headers, sheet.iloc[first:][has_date[first:]]


def _with_dates_spelt(sheet: pd.DataFrame) -> pd.DataFrame:
    """Dates may be saved as a spreadsheet's count of days, as Unix time, or as 202401."""
    for column in sheet.columns[:3]:
        cells = sheet[column]
        middle, headed = cells.iloc[len(cells) // 2], "date" in map(key, cells.iloc[:20])
        for pattern in (_SERIAL,) * headed + (_UNIX, _MONTH):
            found = cells[cells.str.fullmatch(pattern)] if re.fullmatch(pattern, middle) else None
            if found is not None and 2 * len(found) >= len(cells) - 1:
                sheet.loc[found.index, column] = _spelt(found, pattern)
                return sheet
    return sheet


def _spelt(cells: pd.Series, pattern: str) -> pd.Series:
    if pattern == _MONTH:
        return cells.str[:4] + "-" + cells.str[4:]
    if pattern == _SERIAL:
        days = pd.to_datetime(cells.astype(float), unit="D", origin="1899-12-30")
        return days.dt.strftime("%Y-%m-%d")
    unit = "ms" if len(cells.iloc[0]) > 10 else "s"
    return pd.to_datetime(cells.astype("int64"), unit=unit).dt.strftime("%Y-%m-%d %H:%M:%S UTC")
