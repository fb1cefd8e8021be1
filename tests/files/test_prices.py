from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskrl import read_prices

DATES = pd.to_datetime(["2023-03-10", "2023-03-13", "2023-03-14"])
OAK, ELM = [1204.5, 1199.25, 1210.0], [7.5, 7.75, 7.6]


def read(text, encoding="utf-8", **options):
    Path("p.csv").write_bytes(text.encode(encoding))
    return read_prices("p.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "Date,OAK,ELM\n2023-03-10,1204.5,7.5\n2023-03-13,1199.25,7.75\n2023-03-14,1210,7.6\n",
        "Kurse für März;;\nStand;14.03.2023;\n\nDatum;OAK;ELM\n14.03.23;1.210,00 €;7,60 €\n"
        "13.03.23;1.199,25 €;7,75 €\n10.03.23;1.204,50 €;7,50 €\n;;\nQuelle: Börse;;\n",
        'day\tOAK\tELM\r\nMar 10, 2023\t"$1,204.50"\t$7.50\r\n'
        'Mar 13, 2023\t"$1,199.25"\t$7.75\r\nMar 14, 2023\t"$1,210.00"\t$7.60\r\n',
        ",date,OAK,ELM\n0,2023-03-10 00:00:00-05:00,1204.5,7.5\n"
        "1,2023-03-13 00:00:00-04:00,1199.25,7.75\n2,2023-03-14 00:00:00-04:00,1210,7.6\n",
        "Price,Adj Close,Adj Close,Close,Close\nTicker,OAK,ELM,OAK,ELM\nDate,,,,\n"
        "2023-03-10,1204.5,7.5,1,1\n2023-03-13,1199.25,7.75,1,1\n2023-03-14,1210,7.6,1,1\n",
        "Ticker,OAK,OAK,ELM,ELM\nPrice,Open,Close,Open,Close\nDate,,,,\n"
        "2023-03-10,1,1204.5,1,7.5\n2023-03-13,1,1199.25,1,7.75\n2023-03-14,1,1210,1,7.6\n",
        "Date,OAK.Close,OAK.Adjusted,ELM.Close,ELM.Volume\n3/10/2023,1,1204.5,7.5,0\n"
        "3/13/2023,1,1199.25,7.75,0\n3/14/2023,1,1210,7.6,0\n",
        "<TICKER>,<PER>,<DATE>,<CLOSE>,<VOL>\nOAK,D,20230310,1204.5,0\nOAK,D,20230313,1199.25,0\n"
        "OAK,D,20230314,1210,0\nELM,D,20230314,7.6,0\nELM,D,20230313,7.75,0\n"
        "ELM,D,20230310,7.5,0\n",
        "Date,OAK,ELM\n44995,1204.5,7.5\n44998,1199.25,7.75\n44999,1210,7.6\n",
        "when,fund,worth\n10-Mar-23,OAK,1204.5\n10-Mar-23,ELM,7.5\n13-Mar-23,OAK,1199.25\n"
        "13-Mar-23,ELM,7.75\n14-Mar-23,OAK,1210\n14-Mar-23,ELM,7.6\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_every_layout_reads_alike(text, encoding):
    prices = read(text, encoding)
    assert prices.to_dict("list") == {"OAK": OAK, "ELM": ELM} and (prices.index == DATES).all()


@given(
    st.lists(st.integers(1, 10**9), min_size=3, max_size=8),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %B %Y", "%Y%m%d", "%a, %b %d %Y"]),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_any_spelling_of_dates_and_numbers_round_trips(cents, dates, separator, marks):
    days = pd.date_range("2021-11-27", periods=len(cents))
    spelt = [f"{x / 100:,.2f}".translate(str.maketrans(",.", marks)) for x in cents]
    pd.DataFrame({"Date": days.strftime(dates), "A": spelt}).to_csv(
        "p.csv", sep=separator, index=False
    )
    prices = read_prices("p.csv")
    assert prices["A"].tolist() == [x / 100 for x in cents] and (prices.index == days).all()


def test_a_folder_joins_assets_that_start_on_different_days():
    Path("all").mkdir()
    Path("all/OAK.csv").write_text(
        "Date,Close,Adj Close\n2023-03-10,1,2\n2023-03-13,null,null\n2023-03-14,1,3"
    )
    Path("all/LOW.csv").write_text(
        "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie\n2023-03-14,4.7,5.1,4.6,5\n"
        "2023-03-15,5.1,6.1,5,6"
    )
    prices = read_prices("all")
    assert prices.fillna(0).to_dict("list") == {"LOW": [0, 5, 6], "OAK": [2, 3, 0]}
    assert prices.attrs["dropped"] == {"without any price": 1}
    assert read_prices(prices.iloc[::-1]).equals(prices)


def test_tickers_that_look_like_fields_stay_assets():
    assert list(read("Date,LOW,NAV,KO,PG\n2023-03-10,1,2,3,4\n2023-03-13,1,2,3,4")) == [
        "LOW",
        "NAV",
        "KO",
        "PG",
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("04/05/2023;1\n05/05/2023;2", "row 2: .* ambiguous .* date_format=%d/%m/%Y"),
        ("2023-03-10;1\n2023-03-13;2\n2023-03-10;3", "row 4: .* duplicate"),
        ("2023-03-10;1\n\n2023-03-13;0", "row 4: the price 0 is not positive"),
        ("2023-03-10;0.01\n2023-03-13;-0.02", "row 3: .* returns"),
        ("2023-03-10;1.5%\n2023-03-13;0.2%", "returns"),
        ("2023-03-10;1\n2023-03-13;1x", "row 3: '1x'"),
        ("2023-03-10;1\n2023-02-30;2", "row 3: '2023-02-30'"),
        ("2023-03-10;1\nsoon;2\n2023-03-14;2", "row 3: 'soon'"),
        ("13/03/2023;1\n03/14/2023;2", "not a date like the others"),
        ("2023-03-10;1.204\n2023-03-13;1.199", "row 2: .* decimal=point or decimal=comma"),
        ("2023-03-10;1.5\n2023-03-13;1,5\n2023-03-14;1.6", "row 3: '1,5'"),
    ],
)
def test_a_fault_is_named_by_its_row(rows, cause):
    with pytest.raises(ValueError, match=cause):
        read("Date;A\n" + rows)


def test_options_settle_an_ambiguous_file():
    prices = read(
        "Date;A\n04/05/2023;1.204\n05/05/2023;1.199", date_format="%d/%m/%Y", decimal="comma"
    )
    assert prices["A"].tolist() == [1204, 1199] and prices.index[0].month == 5


def test_gross_returns_are_not_prices():
    growth = 1 + 0.01 * np.random.default_rng(0).normal(size=(99, 2))
    with pytest.raises(ValueError, match="returns"):
        read_prices(pd.DataFrame(growth, pd.date_range("2020", periods=99), ["A", "B"]))


@pytest.mark.parametrize("cell", ["", "n/a"])
def test_an_asset_without_any_price_is_named(cell):
    with pytest.warns(UserWarning, match="lack of any price: ASH$"):
        prices = read(f"Date,OAK,ASH,ELM,\n2023-03-10,1,{cell},2,\n2023-03-13,3,{cell},4,\n")
    assert list(prices) == ["OAK", "ELM"]
