"""Cells as dates, under one format for a whole file."""

import re
from datetime import datetime

import numpy as np
import pandas as pd

_MONTHS = (
    "jan|jän|ene fe[bv]|fév mar|mär|mrz a[pvb]r ma[yi] jun|juin jul|juil aug|ao[uû]|ago sep o[ck]t "
    "nov d[eéi][cz]"
)
_NOISE = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|[t\s]\d{1,2}:\d\d.*$|(?<=\d)(?:st|nd|rd|th)\b"
)
_SHAPE = re.compile(
    r"(?:\d{1,4}|m\d+) (?:\d{1,2}|m\d+) \d{1,4}|(?:19|20)\d\d(?:[01]\d[0-3]\d)"
    r"|m\d+ \d{4}|\d{4} m\d+"
)
_IN_UTC = re.compile(r"[t\s](\d\d):[03]0(?::00(?:\.0+)?)?\s*(?:z|utc|gmt|\+00:?00)$", re.I)
_ORDERED = 8  # dates, which would not stand in order by chance
_FORMATS = (
    "%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y m%m %d",
    "%d m%m %Y", "m%m %d %Y", "%d m%m %y", "m%m %d %y", "m%m %Y", "%Y m%m",
)  # fmt: skip


def _plain(cell: str) -> str:
    """ "Tue, 9 Jan. 2024 16:00" -> "9 m1 2024" """
    text = _NOISE.sub("", cell.strip().lower())
    text = re.sub(r"^(\d{4})[-/](\d\d)$", r"\1 m\2", text)
    if re.search(r"[a-zäé]{3}", text):
        for number, names in enumerate(_MONTHS.split(), 1):
            text = re.sub(rf"(?<![a-z])(?:{names})[a-zéû]*", f" m{number} ", text)
    return " ".join(re.split(r"[-/.,\s年月日]+", text)).strip()


def is_date(cell: str) -> bool:
    return bool(_SHAPE.fullmatch(_plain(cell))) and not re.fullmatch(
        r"\d{1,3}[.,]\d{3}[.,]\d+", cell
    )


def fits(cell: str, pattern: str) -> bool:
    try:
        datetime.strptime(cell.strip(), pattern)
    except ValueError:
        return False
    return True


def read_dates(cells: pd.Series, pattern: str | None, option: str) -> pd.DatetimeIndex:
    """`pattern` is a strptime format, and `option` is how the user would set it."""
    codes, texts = pd.factorize(cells.to_numpy())
    plain = [text.strip() if pattern else _plain(text) for text in texts]
    readings = {}
    for form in [pattern] if pattern else _FORMATS:
        if pattern or pd.to_datetime(plain[:9], format=form, errors="coerce").notna().any():
            dates = pd.to_datetime(plain, format=form, errors="coerce").normalize()
            early = ("%y" in form) & (dates > pd.Timestamp.now() + pd.DateOffset(years=1))
            readings[form] = dates.where(~early, dates - pd.DateOffset(years=100))
    whole = {form: dates for form, dates in readings.items() if dates.notna().all()}

    def fault(code: int, what: str) -> ValueError:
        return ValueError(f"row {cells.index[np.argmax(codes == code)]}: {texts[code]!r} {what}")

    if not whole:
        unread = min((dates.isna() for dates in readings.values()), key=np.sum, default=[True])
        raise fault(
            int(np.argmax(unread)), f"is not a date like the others; correct it or set {option}"
        )
    if "%y %m %d" in whole and len(texts) > 2:  # a day mistaken for the year leaves gaps of years
        gaps = {form: np.median(np.diff(dates.sort_values())) for form, dates in whole.items()}
        near = {form: whole[form] for form in whole if gaps[form] < np.timedelta64(300, "D")}
        whole = near or whole
    if len(texts) >= _ORDERED:
        in_order = {form: dates for form, dates in whole.items() if _is_ordered(dates)}
        whole = in_order or whole
    first, *others = whole.values()
    for other in others:
        if not first.equals(other):
            code = int(np.argmax(first != other))
            mark = re.findall(r"\D", texts[code].strip())[0]
            choices = " or ".join(f"{option}={form.replace(' ', mark)}" for form in whole)
            both = f"{first[code]:%d %B %Y} or {other[code]:%d %B %Y}"
            raise fault(code, f"is an ambiguous date, {both}; set {choices}")
    hours = np.array([int(x[1]) if (x := _IN_UTC.search(text.strip())) else 0 for text in texts])
    if not pattern and (hours >= 10).all():
        # Midnight east of Greenwich is the evening before in UTC, so a week runs from Sunday.
        fridays, sundays = ((first.day_of_week == day).any() for day in (4, 6))
        if fridays == sundays:
            raise fault(
                0, "may be the next day's midnight elsewhere; write the dates without their times"
            )
        first += pd.Timedelta(days=int(sundays))
    return first[codes]


def _is_ordered(dates: pd.DatetimeIndex) -> bool:
    return dates.is_monotonic_increasing or dates.is_monotonic_decreasing
