"""Cells as numbers, under one decimal convention for a whole file."""

import re

import numpy as np
import pandas as pd

_ORNAMENT = re.compile(
    r"(?:US|CA|AU|HK|[ACR])?\$|[€£¥₹₽₩]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|PLN|SEK|kr|zł)\b|['\u2019]"
    r"|(?<!\d)[^\S\n]|[^\S\n](?!\d)|[^\S\n](?=\d{3}(?!\d))"  # between digits, only as grouping
)
_MISSING = re.compile(
    r"^(?:null|nan|na|n/a|#n/a[ a-z/]*|#nv|none|-+|\.|\u2014|\u2013)?$", re.I | re.M
)
_NUMBER = re.compile(r"\(?[-+\u2212]?[.,]?\d[\d.,]*(?:e[-+]?\d+)?%?\)?", re.I)
_PLAIN = str.maketrans("", "", "0123456789.-+eE\n,")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(_ORNAMENT.sub("", cell)))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def read_numbers(cells: pd.DataFrame, decimal: str | None, option: str) -> np.ndarray:
    """NaN where a cell is empty. `option` is how the user would set `decimal`."""
    if decimal not in (None, ".", ",", "point", "comma"):
        raise ValueError(f"{option} must be point or comma, got {decimal!r}")
    flat = cells.to_numpy().ravel()

    def fault(place: int, what: str) -> ValueError:
        return ValueError(f"row {cells.index[place // cells.shape[1]]}: {flat[place]!r} {what}")

    text = "\n".join(flat)
    if text.count("\n") >= len(flat):
        raise fault(next(i for i, x in enumerate(flat) if "\n" in x), "is not a number; correct it")
    if text.translate(_PLAIN) or re.search(r"[-.]\n", text + "\n"):
        text = _MISSING.sub("", _ORNAMENT.sub("", text).replace("\u2212", "-"))
        text = re.sub(r"(?m)^\((.*)\)$", r"-\1", text).replace("%", "e-2").replace("_", "?")

    def first(pattern: str) -> int | None:
        match = re.search(pattern, text, re.M)
        return None if match is None else text.count("\n", 0, match.start())

    def grouped(by: str, mark: str) -> str:
        return rf"[-+]?[1-9]\d{{0,2}}(?:[{by}]\d{{2,3}})*[{by}]\d{{3}}(?:[{mark}]\d*)?$"

    # A mark is surely the decimal one where it cannot be grouping thousands.
    proofs = {
        mark: first(rf"^(?!{grouped(mark, other)})[-+\d{other}]*[{mark}]\d*(?:[eE][-+]?\d+)?$")
        for mark, other in (".,", ",.")
        if mark in text
    }
    mark = {"point": ".", "comma": ","}.get(decimal or "", decimal)
    if mark is None and (proven := [m for m, place in proofs.items() if place is not None]):
        mark = min(proven, key=lambda m: -len(re.findall(rf"[{m}]\d*$", text[:100_000], re.M)))
    if mark is None:
        unsure = first(
            r"^[-+]?\d+,\d+$" if cells.attrs["separator"] in ",\x1f" else r"^[-+]?\d+[.,]\d+$"
        )
        if unsure is not None:
            raise fault(
                unsure,
                f"may group thousands or decimals; set {option}=point or {option}=comma",
            )
        mark = "," if text.count(".") > text.count(",") and re.search(r"\.\d+\.", text) else "."
    other = "," if mark == "." else "."
    if other in text and (odd := first(rf"^(?!{grouped(other, mark)}).*[{other}]")) is not None:
        raise fault(odd, f"is not a number with the decimal mark {mark!r}; correct it")
    parts = [x or "nan" for x in text.replace(other, "").replace(mark, ".").split("\n")]
    try:
        values = np.array(parts, float)
    except ValueError:
        values = pd.to_numeric(pd.Series(parts), errors="coerce").to_numpy(float, copy=True)
        values[np.isnan(values) & np.not_equal(parts, "nan")] = np.inf
    if np.isinf(values).any():
        raise fault(int(np.isinf(values).argmax()), "is not a finite number; correct or delete it")
    return values.reshape(cells.shape)
