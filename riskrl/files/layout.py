"""Where a sheet keeps its dates and its headings, among titles and notes."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from riskrl.files.columns import key
from riskrl.files.dates import is_date
from riskrl.files.numbers import is_number

_SERIAL = r"[2-6]\d{4}(?:\.0*)?"


def dated_table(
    sheet: pd.DataFrame, date_format: str | None, option: str, dropped: Counter[str]
) -> tuple[int, pd.DataFrame, pd.DataFrame]:
    """The column of dates, the rows of headings over the other columns, and the dated rows."""
    sheet = _without_serials(sheet)

    def dated(cell: str) -> bool:
        return is_date(cell) or bool(date_format and cell.strip()[:1].isdigit())

    def has_number(row: int) -> bool:
        return any(map(is_number, sheet.loc[row].drop(when)))

    when = next(
        (c for c in sheet if sum(map(dated, sheet[c].iloc[:60])) > min(len(sheet), 60) / 4), None
    )
    if when is None:
        raise ValueError(f"no column holds dates; write them like 2024-01-31, or set {option}")
    codes, texts = pd.factorize(sheet[when].to_numpy())
    has_date = np.array([dated(text) for text in texts])[codes]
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


def _without_serials(sheet: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet may save the column headed Date as its count of days."""
    for column in sheet.columns[:3]:
        cells = sheet[column]
        if "date" in map(key, cells.iloc[:20]) and re.fullmatch(
            _SERIAL, cells.iloc[len(cells) // 2]
        ):
            days = cells[cells.str.fullmatch(_SERIAL)].astype(float)
            dates = pd.to_datetime(days, unit="D", origin="1899-12-30")
            sheet.loc[days.index, column] = dates.dt.strftime("%Y-%m-%d")
    return sheet
