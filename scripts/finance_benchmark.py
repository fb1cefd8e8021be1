"""Hedging and allocation on default settings. It needs `pip install ".[benchmark]"`.

python scripts/finance_benchmark.py [SECTION ...]
"""

from functools import partial

from runner import Row, main
from skfolio import RiskMeasure
from skfolio.datasets import load_sp500_dataset
from skfolio.optimization import MeanRisk

import riskrl
from riskrl import CVaR, Portfolio
from riskrl.config import presets

UNTIL = "2017-12-31"


def reached(row: Row, agent: riskrl.Agent) -> float:
    return agent.result.get("constraint", agent.result)["risk"]


def against_delta(row: Row, agent: riskrl.Agent) -> float:
    """The upper end of the interval for the policy's risk less delta's."""
    rivals = riskrl.evaluate(agent.folder)["baselines"]
    return next(rival["interval"][1] for rival in rivals if rival["name"] == "delta")


def above_least_cvar(row: Row, agent: riskrl.Agent) -> float:
    """In percent of the linear programme's minimum."""
    returns = load_sp500_dataset().loc[:UNTIL].pct_change().iloc[1:]
    best = MeanRisk(risk_measure=RiskMeasure.CVAR, cvar_beta=0.95).fit(returns).weights_
    ours, least = (row.risk(-returns.to_numpy() @ x).item() for x in (agent.act([1.0]), best))
    return 100 * (ours / least - 1)


def stocks(**settings: object) -> Portfolio:
    return Portfolio(load_sp500_dataset(), UNTIL, confirm="all", **settings)


HESTON = partial(riskrl.Hedging, **presets.preset("experiment", "heston")["env"])
LIMIT = {"constraint": (CVaR(0.05), 0.08)}
SECTIONS = {
    "hedging": [
        Row("hedging", lambda: "hedging", CVaR(0.1), reached, worst=max),
        Row("hedging ppo", lambda: "hedging", CVaR(0.1), reached, {"learner": "ppo"}, seeds=[0]),
        Row("heston", HESTON, CVaR(0.05), reached, worst=max),
        Row("heston, less delta at most", HESTON, CVaR(0.05), against_delta, worst=max),
    ],
    "allocation": [
        Row(
            "one day", partial(stocks, every=1, horizon=1), CVaR(0.05), above_least_cvar, worst=max
        ),
        Row(
            "CVaR at most 0.08",
            partial(stocks, fee=0.0005),
            riskrl.Mean(),
            reached,
            LIMIT,
            seeds=[0],
        ),
    ],
}

if __name__ == "__main__":
    main(__doc__, SECTIONS)
