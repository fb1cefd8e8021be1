"""Every learner with every measure, objective, head and kind of env: it works, or says why not.

The whole product takes ten minutes, so it runs only with `pytest -m exhaustive`. Otherwise each
learner meets every kind of env, and every measure.
"""

import math
import os
import signal

import pytest

import riskrl
from riskrl.collectors.source import EnvSource
from riskrl.config import presets
from riskrl.learners.base import iterate
from riskrl.problem import OBJECTIVES
from riskrl.report import plots
from riskrl.training import trainer
from riskrl.training.build import Settings, build
from riskrl.training.interrupts import Stopped
from tests.toys import Target, mean_deviation, same_weights

MEASURES = [x for x in presets.names("risk") if presets.complete("risk", x)] + [mean_deviation]
ENVS = {
    "arms": {"env": riskrl.Arms([[0, 1], [0.3, 0.6]])},
    "finite": {"env": riskrl.Coin(2)},
    "endless": {"env": riskrl.Inventory(3, 2), "discount": 0.05},
    "gaussian": {"env": Target},
    "dirichlet": {"env": riskrl.Portfolio(horizon=2)},
    "gymnasium": {"env": riskrl.GymEnv("Choices-v0"), "discount": 0.1},
}
STEPS = 64


def built(**settings):
    """The learner, or None after a refusal, which must name a way out."""
    try:
        return build(Settings(steps=STEPS, **settings))[0]
    except ValueError as refusal:
        assert "; use " in str(refusal)
        return None


def learns(**settings):
    if (learner := built(**settings)) is None:
        return False
    for done in (0, STEPS // 2):
        update = iterate(learner, EnvSource(learner.problem), done)
        assert all(map(math.isfinite, update.metrics.values()))
        assert update.played.costs.isfinite().all()
    assert all(x.isfinite().all() for x in learner.agent().policy.parameters())
    return True


@pytest.mark.parametrize("learner", presets.names("learner"))
def test_it_trains_or_is_refused(learner):
    trained = set()
    for objective in OBJECTIVES:
        for kind, env in ENVS.items():
            if learns(learner=learner, risk="entropic", objective=objective, **env):
                trained.add((objective, kind))
    assert trained and (learner != "auto" or len(trained) == 2 * len(ENVS))
    for objective, kind in dict(sorted(trained)).items():
        for risk in MEASURES:
            learns(learner=learner, risk=risk, objective=objective, **ENVS[kind])
        learns(learner=learner, risk="mean", constraint=(mean_deviation, 1), **ENVS[kind])


@pytest.mark.exhaustive
@pytest.mark.parametrize("role", [*OBJECTIVES, "constraint"])
@pytest.mark.parametrize("kind", ENVS)
@pytest.mark.parametrize("risk", MEASURES)
@pytest.mark.parametrize("learner", sorted(set(presets.names("learner")) - {"auto"}))
def test_it_resumes_loads_evaluates_and_reports_or_is_refused(
    learner, risk, kind, role, monkeypatch
):
    settings = {"learner": learner, "risk": risk, **ENVS[kind]}
    settings |= (
        {"risk": "mean", "constraint": (risk, 1)} if role == "constraint" else {"objective": role}
    )
    if (sample := built(**settings)) is None:
        return
    first = iterate(sample, EnvSource(sample.problem), 0).env_steps
    settings |= {"steps": max(STEPS, 2 * first), "eval_episodes": 20, "quiet": True}
    report = riskrl.write_report  # imported while it still draws; training draws the same pictures
    monkeypatch.setattr(plots, "draw_run", lambda *_: {})
    unbroken, count = riskrl.train(**settings), trainer.Trainer._count

    def stop(self, update):
        count(self, update)
        if self.progress.env_steps >= settings["steps"] / 2:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(trainer.Trainer, "_count", stop)
        riskrl.train(**settings, out="run")
    resumed = riskrl.resume("run", quiet=True)
    assert same_weights(resumed, unbroken) and math.isfinite(resumed.result["risk"])
    assert resumed.result | {"seconds": 0} == unbroken.result | {"seconds": 0}
    assert math.isfinite(riskrl.evaluate("run", eval_episodes=5)["risk"])
    assert "data:image/png" in report("run").read_text("utf-8")
