"""`read_prices`: a file, a folder or a DataFrame as a table of positive prices."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskrl.files.columns import key, price_columns, ticker_column
from riskrl.files.dates import is_date, read_dates
from riskrl.files.numbers import is_missing, is_number, read_numbers
from riskrl.files.sheet import read_sheet

_SERIAL = r"[2-6]\d{4}(?:\.0*)?"
_RETURNS = "these look like returns, not prices; give prices, such as (1 + returns).cumprod()"


def read_prices(
    source: Any, date_format: str | None = None, decimal: str | None = None, *, prefix: str = ""
) -> pd.DataFrame:
    """Dates ascending, and a column for each asset: NaN where it has no price.

    `source` is a file, a folder with a file for each asset, or a DataFrame. `date_format` (such as
    "%d/%m/%Y") and `decimal` ("point" or "comma") settle a file that is ambiguous.
    `attrs["dropped"]` counts the rows left out, by reason.
    """
    sources = [source]
    if isinstance(source, str | os.PathLike) and (folder := Path(source).expanduser()).is_dir():
        kinds = (".csv", ".tsv", ".txt")
        sources = sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in kinds)
        if not sources:
            raise ValueError(f"{source} holds no {', '.join(kinds)} file; name a file of prices")
    frames, dropped = [], Counter[str]()
    for item in sources:
        given = isinstance(item, pd.DataFrame | pd.Series)
        try:
            sheet = _as_sheet(pd.DataFrame(item)) if given else read_sheet(item)
            name = "asset" if given else Path(item).stem
            frames.append(_prices(sheet, name, date_format, decimal, prefix, dropped))
        except ValueError as error:
            raise ValueError(f"{'the prices' if given else item}: {str(error).strip()}") from None
    prices = pd.concat(frames, axis=1, sort=False).sort_index().rename_axis("date")
    if prices.columns.has_duplicates:
        twice = prices.columns[prices.columns.duplicated()][0]
        raise ValueError(f"two files in {source} hold {twice}; keep one")
    prices.columns.name, prices.attrs["dropped"] = None, dict(+dropped)
    return prices


def _as_sheet(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.reset_index(drop=pd.api.types.is_integer_dtype(frame.index))
    headers = frame.columns.to_frame().to_numpy().T
    cells = np.vstack([headers, frame.astype(object).where(frame.notna(), "").to_numpy()])
    sheet = pd.DataFrame(np.frompyfunc(str, 1, 1)(cells), dtype=object)
    sheet.index += 1 - len(headers)
    sheet.attrs["separator"] = ","
    return sheet


def _prices(
    sheet: pd.DataFrame,
    name: str,
    date_format: str | None,
    decimal: str | None,
    prefix: str,
    dropped: Counter[str],
) -> pd.DataFrame:
    when, headers, body = _table(
        _without_serials(sheet), date_format, f"{prefix}date_format", dropped
    )
    dates = read_dates(body[when], date_format, f"{prefix}date_format")
    filled = [c for c in headers if (body[c].iloc[:99] != "").any() or (body[c] != "").any()]
    wordy = [c for c in filled if not any(is_number(x) or is_missing(x) for x in body[c].iloc[:20])]
    ticker = ticker_column(headers[filled].iloc[-1], wordy)
    counters = [
        c for c in filled if c < when and key(headers[c].iloc[-1]) in ("", "unnamed", "index")
    ]
    assets = price_columns(headers[[c for c in filled if c not in (ticker, *wordy, *counters)]])
    if len(assets) > 1 and (ticker is not None or "" in assets.values()):
        raise ValueError("it is not clear which columns hold prices; name each, or call one Close")

    values = read_numbers(body[list(assets)], decimal, f"{prefix}decimal")
    if any("return" in heading.lower() for heading in assets.values()) and (values <= 0).any():
        raise ValueError(f"row {body.index[0]}: {_RETURNS}")
    if (bad := np.argwhere(values <= 0)).size:
        returns = (values < 0).sum() > 0.1 * np.isfinite(values).sum() and np.nanmedian(
            abs(values)
        ) < 5
        cause = f"the price {values[*bad[0]]:g} is not positive; correct it, or leave it empty"
        raise ValueError(f"row {body.index[bad[0, 0]]}: {_RETURNS if returns else cause}")

    index: pd.Index = dates
    if ticker is not None:
        codes, names = pd.factorize(body[ticker].to_numpy())
        labels = pd.Index([label.strip() for label in names])
        if "" in labels:
            raise ValueError(f"row {body.index[codes == labels.get_loc('')][0]}: add its ticker")
        index = pd.MultiIndex.from_arrays([dates, labels[codes]])
    if (twice := index.duplicated()).any():
        place = twice.argmax()
        raise ValueError(
            f"row {body.index[place]}: the date {dates[place]:%Y-%m-%d} is a duplicate; keep one"
        )
    prices = pd.DataFrame(values, index, [asset or name for asset in assets.values()])
    if ticker is not None:
        prices = prices.iloc[:, 0].unstack()[labels.unique()]
    dropped["without any price"] += int(prices.isna().all(axis=1).sum())
    prices = prices.dropna(how="all").dropna(axis=1, how="all").sort_index()
    if prices.empty:
        raise ValueError("it holds no prices")
    if _like_gross_returns(prices) or "%" in str(body[list(assets)].iloc[-1].tolist()):
        raise ValueError(f"row {body.index[0]}: {_RETURNS}")
    return prices


def _table(
    sheet: pd.DataFrame, date_format: str | None, option: str, dropped: Counter[str]
) -> tuple[int, pd.DataFrame, pd.DataFrame]:
    """The column of dates, the rows of headings over the other columns, and the dated rows."""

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


def _like_gross_returns(prices: pd.DataFrame) -> bool:
    """Prices wander off, while ratios of prices keep jumping around 1."""
    near_one = len(prices) >= 20 and ((prices.median() - 1).abs() < 0.05).all()
    return bool(near_one and (prices.diff().std() > prices.std()).all())
