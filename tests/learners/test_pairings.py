"""Every learner with every measure, objective, head and kind of env: it learns, or says why not."""

import math

import pytest
from gymnasium import spaces

import riskrl
from riskrl import presets
from riskrl.assembly import Settings, assemble
from tests.toys import Strict, Target, mean_deviation

MEASURES = [x for x in presets.names("risk") if presets.complete("risk", x)] + [mean_deviation]
ENVS = {
    "arms": ({"env": riskrl.Arms([[0, 1], [0.3, 0.6]])}),
    "finite": ({"env": riskrl.Coin(2)}),
    "endless": ({"env": riskrl.Inventory(3, 2), "discount": 0.05}),
    "gaussian": ({"env": Target}),
    "dirichlet": ({"env": riskrl.Portfolio(horizon=2)}),
    "gymnasium": (
        {"env": lambda: Strict(spaces.Discrete(3), spaces.MultiDiscrete([2, 3])), "discount": 0.1}
    ),
}


def attempt(**settings):
    """Whether it trains; a refusal must name a way out."""
    try:
        learner, _ = assemble(Settings(steps=64, **settings))
    except ValueError as refusal:
        assert "; use " in str(refusal)
        return False
    for done in (0, 32):
        update = learner.step(done, 64)
        assert all(map(math.isfinite, update.metrics.values()))
        assert update.episodes.totals.isfinite().all()
    assert all(x.isfinite().all() for x in learner.agent().policy.parameters())
    return True


@pytest.mark.parametrize("learner", presets.names("learner"))
def test_it_trains_or_is_refused(learner):
    trained = set()
    for objective in ("static", "nested"):
        for kind, env in ENVS.items():
            if attempt(learner=learner, risk="entropic", objective=objective, **env):
                trained.add((objective, kind))
    assert trained and (learner != "auto" or len(trained) == 2 * len(ENVS))
    for objective, kind in dict(sorted(trained)).items():
        for risk in MEASURES:
            attempt(learner=learner, risk=risk, objective=objective, **ENVS[kind])
        attempt(learner=learner, risk="mean", constraint=(mean_deviation, 1), **ENVS[kind])
