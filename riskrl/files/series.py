"""What a table's numbers show of its columns: bars of one asset, counters, volumes and totals."""

from itertools import permutations

import numpy as np
import pandas as pd

_MOST_SEARCHED = 12  # columns among which bars are sought
_JUMPY, _CALMER = 0.15, 10  # a volume's usual log change, and its ratio to a price's
_LARGER = 1e4  # a market value is so many times the price


def is_counter(values: np.ndarray, leading: bool) -> bool:
    """Row numbers. Before the dates, they may start anywhere."""
    steps = np.diff(values)
    counting = len(values) > 2 - leading and ((steps == 1).all() or (steps == -1).all())
    return bool(counting and values[0] % 1 == 0 and (leading or values.min() in (0, 1)))


def closes(table: pd.DataFrame) -> pd.DataFrame:
    """Only the closing prices, if the table is one asset's open, high, low, close and volumes."""
    rows = table.dropna()
    if not (4 <= table.shape[1] <= _MOST_SEARCHED and len(rows) > 1):
        return table
    for high, low in permutations(rows.columns, 2):
        inside = [
            c
            for c in rows
            if c not in (high, low) and rows[c].between(rows[low], rows[high]).mean() > 0.98
        ]
        if len(inside) == 2 and (rows[high] / rows[low] - 1).median() < 0.25:
            for first, last in permutations(inside):
                others = rows.drop(columns=[high, low, first, last])
                plain = all(
                    _pace(others[c]) > _JUMPY or _is_value(others[c], rows[last]) for c in others
                )
                if _opens(rows[first], rows[last]) and plain:
                    return table[[last]]
    return table


def doubt(table: pd.DataFrame) -> str | None:
    """Why some column may not be the price of an asset of its own."""
    if table.shape[1] < 2:
        return None
    paces, rows = table.apply(_pace), table.dropna()
    calm = paces[paces > 0].quantile(0.25, interpolation="lower")
    if paces.max() > _JUMPY and paces.max() > _CALMER * calm:
        return f"{paces.idxmax()} jumps about like a volume or a return"
    if len(rows) < 3:
        return None
    if table.shape[1] > 2:
        for name in rows.columns[[0, -1]]:
            if np.allclose(2 * rows[name], rows.sum(axis=1), rtol=1e-4):
                return f"{name} is the sum of the others"
    for first, second in permutations(rows.columns, 2) if table.shape[1] <= _MOST_SEARCHED else ():
        if _is_value(rows[first], rows[second]):
            return f"{first} is a large multiple of {second}, like a market value"
        wavers = not (rows[second].is_monotonic_increasing or rows[second].is_monotonic_decreasing)
        if len(rows) > 4 and wavers and _opens(rows[first], rows[second]):
            return f"{first} and {second} look like the open and the close of one asset"
    return None


def _pace(column: pd.Series) -> float:
    """The usual size of its log change. It is infinite if the column is often not positive."""
    known = column.dropna().to_numpy()
    if (known <= 0).sum() > max(1, 0.1 * len(known)):
        return np.inf
    changes = np.abs(np.diff(np.log(known[known > 0])))
    return float(np.median(changes)) if len(changes) else 0.0


def _opens(first: pd.Series, last: pd.Series) -> bool:
    """A day opens nearer to the last close than it closes to the last open."""
    overnight, across = ((a - b.shift()).abs().mean() for a, b in ((first, last), (last, first)))
    return bool(overnight < 0.7 * across and overnight < 1.5 * last.diff().abs().mean())


def _is_value(column: pd.Series, price: pd.Series) -> bool:
    ratio = column / price
    return bool(ratio.median() > _LARGER and _pace(ratio) < 0.2 * _pace(price))
