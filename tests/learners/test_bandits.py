import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import riskrl
from riskrl import Bandit, CVaR
from riskrl.config import presets
from riskrl.learners.bandits.tally import Tally


def test_the_beta_arms_known_risks():
    cvar = [0.4885376947, 0.5884351628, 0.5345958706, 0.5897505875, 0.7899944012]
    entropic = [0.4240372289, 0.5086419439, 0.4566200994, 0.5443260358, 0.696351383]
    assert riskrl.BetaArms().risks(CVaR(0.25)).tolist() == pytest.approx(cvar, abs=1e-9)
    assert riskrl.BetaArms().risks(riskrl.Entropic(10)).tolist() == pytest.approx(
        entropic, abs=1e-9
    )


@given(st.integers(0, 1000), st.integers(1, 300))
def test_a_tally_keeps_the_mean_and_never_raises_cvar(seed, count):
    costs, tally = np.random.default_rng(seed).lognormal(size=count), Tally.empty(1, 1)
    for cost in costs:
        tally.add(np.zeros(1, int), np.array([cost]))
    kept = tally.costs[0, 0], tally.counts[0, 0]
    assert kept[0] @ kept[1] == pytest.approx(costs.sum()) and (np.diff(kept[0]) >= 0).all()
    assert 0.999 < CVaR(0.1)(*kept) / CVaR(0.1)(costs) < 1 + 1e-12


def test_every_rule_finds_the_safe_arm_and_thompson_soonest():
    arms, regrets = riskrl.Arms([[0.3, 0.4], [0.0] * 3 + [1.0], [0.6, 0.7]]), []
    for name in ("thompson", "confidence_band", "llc_ucb", "glc_ucb"):
        learner = presets.preset("learner", name) | {"replicas": 4}
        agent = riskrl.train(arms, CVaR(0.4), learner=learner, steps=500, eval_episodes=100)
        assert agent.act(0) == 0 and agent.result["optimum"] == pytest.approx(0.4)
        regrets.append(agent.result["regret"])
    assert 0 < regrets[0] < min(regrets[1:]) / 2


@pytest.mark.parametrize("learner", ["auto", "confidence_band"])
def test_the_mean_and_the_variance_pick_different_arms(learner):
    arms = riskrl.Arms([stats.uniform(0, 0.6), stats.uniform(0.6, 0.05)])
    for risk, arm in (("mean", 0), ("variance", 1)):
        assert riskrl.train(arms, risk, learner=learner, steps=200, eval_episodes=99).act(0) == arm


def test_a_live_bandit_learns_and_a_loaded_one_goes_on_alike():
    rng, bandit = np.random.default_rng(0), Bandit(["safe", "wild"], CVaR(0.2), seed=0)
    for _ in range(200):
        arm = bandit.ask()
        bandit.tell(arm, rng.normal(0, 0.2) if arm == "safe" else rng.normal(-1, 3))
    assert bandit.pulls["safe"] > 150
    bandit.save("live.json")
    loaded = Bandit.load("live.json")
    assert loaded.pulls == bandit.pulls
    assert [loaded.ask() for _ in range(200)] == [bandit.ask() for _ in range(200)]


def test_a_live_bandit_refuses_bad_news_and_keeps_its_counts():
    bandit = Bandit(2, CVaR(0.2), (0, 1), "confidence_band")
    for arm, cost, cause in [(2, 0.5, "unknown arm"), (0, 7, "support"), (0, np.nan, "finite")]:
        with pytest.raises(ValueError, match=cause):
            bandit.tell(arm, cost)
    assert bandit.pulls == {0: 0, 1: 0}
    with pytest.raises(ValueError, match="give a support"):
        Bandit(2, CVaR(0.2), rule="llc_ucb")
