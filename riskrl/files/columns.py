"""What the usual English headings say of a price table's columns."""

import re
from collections import Counter

import pandas as pd

# Best first. Headings are compared without case or punctuation.
_PRICES = [
    "adjclose adjustedclose closeadj adjusted adjprice adjustedprice adjclosing closeadjusted",
    "close closelast closeprice closingprice",
    "last lastprice pxlast price prices nav value",
]
_OTHERS = (
    "open high low volume vol openint per time change dividends stocksplits capitalgains currency "
    "adjopen adjhigh adjlow adjvolume"
)
_TICKERS = ["ticker", "symbol", "asset", "tic", "isin", "code", "security", "stock", "name"]


def key(heading: str) -> str:
    return re.sub(r"[^a-z]", "", heading.lower())


def rank(heading: str) -> int | None:
    """0 to 2 for a price, 3 for another known field, and None for what may be an asset's name."""
    word = key(re.sub(r"\(.*\)", "", heading))
    return next((i for i, names in enumerate([*_PRICES, _OTHERS]) if word in names.split()), None)


def ticker_column(headings: pd.Series, wordy: list[int]) -> int | None:
    """Of a long table. `wordy` columns hold text."""
    for name in _TICKERS:
        for column, heading in headings.items():
            if key(heading) == name:
                return int(str(column))
    unknown = [column for column in wordy if rank(headings[column]) is None]
    return unknown[0] if len(unknown) == 1 and len(headings) - len(wordy) == 1 else None


def price_columns(headers: pd.DataFrame) -> dict[int, str]:
    """Each price column's asset, or "" if the table is about one asset at a time."""
    rows = [row.str.strip() for _, row in headers.iterrows()]
    fields = next((row for row in rows[::-1] if _are_fields(row)), None)
    rest = [row for row in rows if row is not fields and (row != "").any()]
    if fields is None:
        names = next((row for row in rest[::-1] if row[row != ""].is_unique), rest[-1])
        split = names.map(_split)
        if not _are_fields(fields := split.str[1]) or (fields == "").any():
            if sum(rank(name) == 3 for name in names) > max(1, len(names) / 2):
                raise ValueError("it has no closing prices; name their column Close or Adj Close")
            return _distinct({c: name for c, name in names.items() if key(name) != "volume"})
        names = split.str[0]
    elif rest and (fields.duplicated().any() or (rest[-1] != "").all()):
        names = rest[-1].where(rest[-1] != "").ffill().fillna("")  # a merged cell is written once
    else:
        names = fields.map(lambda _: "")
    ranks = fields.map(rank).astype(float)
    best = ranks == ranks.groupby(names).transform("min")
    return _distinct(dict(names[best & (ranks < 3)].items()))


def _are_fields(row: pd.Series) -> bool:
    """Some tickers, such as LOW and NAV, are spelt like fields."""
    ranks = [rank(heading) for heading in row if heading]
    known = [r for r in ranks if r is not None]
    return min(known, default=3) < 3 and (min(known) < 2 or 2 * len(known) > len(ranks))


def _split(heading: str) -> tuple[str, str]:
    """ "AAA Adj Close" or "Close_AAA" -> the asset and the field."""
    cuts = [(heading[: m.start()], heading[m.end() :]) for m in re.finditer(r"[\s_.:/-]+", heading)]
    pairs = [*cuts, *(cut[::-1] for cut in reversed(cuts))]
    return next((pair for pair in pairs if rank(pair[1]) is not None), (heading, ""))


def _distinct(assets: dict) -> dict[int, str]:
    name, count = Counter(assets.values()).most_common(1)[0] if assets else ("", 0)
    if count != 1:
        raise ValueError(f"{count} columns hold the prices of {name or 'one asset'}; keep just one")
    return assets
