"""`read_prices`: a file, a folder or a DataFrame as a table of positive prices."""

import os
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskrl.files.columns import key, price_columns, rank, ticker_column
from riskrl.files.dates import read_dates
from riskrl.files.layout import dated_table
from riskrl.files.numbers import is_missing, is_number, read_numbers
from riskrl.files.sheet import as_sheet, read_sheet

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
            sheet = as_sheet(pd.DataFrame(item)) if given else read_sheet(item)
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


def _prices(
    sheet: pd.DataFrame,
    name: str,
    date_format: str | None,
    decimal: str | None,
    prefix: str,
    dropped: Counter[str],
) -> pd.DataFrame:
    when, headers, body = dated_table(sheet, date_format, f"{prefix}date_format", dropped)
    dates = read_dates(body[when], date_format, f"{prefix}date_format")
    ticker, assets, blank = _roles(when, headers, body)
    cells = body[list(assets)]
    values = read_numbers(cells, decimal, f"{prefix}decimal")
    _require_positive(values, body.index, list(assets.values()))
    index = dates if ticker is None else pd.MultiIndex.from_arrays([dates, _tickers(body[ticker])])
    if (twice := index.duplicated()).any():
        place = twice.argmax()
        raise ValueError(
            f"row {body.index[place]}: the date {dates[place]:%Y-%m-%d} is a duplicate; keep one"
        )
    prices = pd.DataFrame(values, index, [asset or name for asset in assets.values()])
    if ticker is not None:
        prices = prices.iloc[:, 0].unstack()[index.unique(1)]
    dropped["without any price"] += int(prices.isna().all(axis=1).sum())
    blank += prices.columns[prices.isna().all()].tolist()
    prices = prices.dropna(how="all").dropna(axis=1, how="all").sort_index()
    if prices.empty:
        raise ValueError("it holds no prices")
    if _like_gross_returns(prices) or "%" in str(cells.iloc[-1].tolist()):
        raise ValueError(f"row {body.index[0]}: {_RETURNS}")
    if blank:
        warnings.warn(f"left out, for lack of any price: {', '.join(blank)}", stacklevel=3)
    return prices


def _roles(
    when: int, headers: pd.DataFrame, body: pd.DataFrame
) -> tuple[int | None, dict[int, str], list[str]]:
    """A long table's column of tickers, each price column's asset, and assets with no cells."""
    headings = headers.iloc[-1]
    filled = [c for c in headers if (body[c].iloc[:99] != "").any() or (body[c] != "").any()]
    wordy = [c for c in filled if not any(is_number(x) or is_missing(x) for x in body[c].iloc[:20])]
    ticker = ticker_column(headings[filled], wordy)
    counters = [c for c in filled if c < when and key(headings[c]) in ("", "unnamed", "index")]
    assets = price_columns(headers[[c for c in filled if c not in (ticker, *wordy, *counters)]])
    unnamed = ticker is not None or "" in assets.values()
    if unnamed and len(assets) > 1:
        raise ValueError("it is not clear which columns hold prices; name each, or call one Close")
    blank = [x.strip() for x in headings.drop(filled) if x.strip() and rank(x) is None]
    return ticker, assets, [] if unnamed else [x for x in blank if x not in assets.values()]


def _tickers(cells: pd.Series) -> pd.Index:
    codes, names = pd.factorize(cells.to_numpy())
    labels = pd.Index([name.strip() for name in names])
    if "" in labels:
        raise ValueError(f"row {cells.index[codes == labels.get_loc('')][0]}: add its ticker")
    return labels[codes]


def _require_positive(values: np.ndarray, rows: pd.Index, headings: list[str]) -> None:
    if not (bad := np.argwhere(values <= 0)).size:
        return
    if any("return" in heading.lower() for heading in headings):
        raise ValueError(f"row {rows[0]}: {_RETURNS}")
    often = (values < 0).sum() > 0.1 * np.isfinite(values).sum()
    cause = f"the price {values[*bad[0]]:g} is not positive; correct it, or leave it empty"
    like_returns = often and np.nanmedian(abs(values)) < 5
    raise ValueError(f"row {rows[bad[0, 0]]}: {_RETURNS if like_returns else cause}")


def _like_gross_returns(prices: pd.DataFrame) -> bool:
    """Prices wander off, while ratios of prices keep jumping around 1."""
    near_one = len(prices) >= 20 and ((prices.median() - 1).abs() < 0.05).all()
    return bool(near_one and (prices.diff().std() > prices.std()).all())
