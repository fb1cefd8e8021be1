"""What holds for every learner."""

import math
import os
import signal

import pytest
import torch

import riskrl
from riskrl import presets, trainer
from riskrl.assembly import Settings, assemble
from riskrl.interrupts import Stopped
from tests.toys import CoinThenGamble, same_weights

pytestmark = pytest.mark.parametrize("learner", sorted(set(presets.names("learner")) - {"auto"}))


@pytest.mark.parametrize(("risk", "asset"), [("mean", 1), ("cvar", 2), ("mean_std", 0), ("var", 2)])
def test_each_measure_buys_its_own_asset(learner, risk, asset):
    agent = riskrl.train("three_assets", risk, learner=learner, steps=400_000, eval_episodes=500)
    assert agent.act([0.0]) == asset


def test_memory_beats_every_policy_without_it(learner):
    agent = riskrl.train(CoinThenGamble(), riskrl.CVaR(0.75), learner=learner, steps=200_000)
    assert agent.result["risk"] == pytest.approx(-14 / 3, abs=0.1)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "CartPole-v1", "risk": "cvar"},
        {"env": "betting", "risk": "mean", "constraint": ("cvar", 5)},
        {"env": "three_assets", "risk": "wang", "policy": "dirichlet"},
        {"env": riskrl.GymEnv("Scripted-v0", {"fault": "global_noise"}), "risk": "entropic"},
    ],
)
def test_a_stopped_run_resumes_to_the_same_bits(learner, settings, monkeypatch):
    if "constraint" in settings and learner == "reinforce":
        pytest.skip("takes no constraint")
    settings = settings | {"learner": learner, "steps": 4000, "eval_episodes": 50}
    unbroken = riskrl.train(**settings)
    count = trainer.Trainer._count

    def stop_half_way(self, update):
        count(self, update)
        if self.progress.env_steps >= 2000:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Stopped, match="riskrl resume broken"):
        patch.setattr(trainer.Trainer, "_count", stop_half_way)
        riskrl.train(**settings, out="broken")
    assert not same_weights(riskrl.load("broken"), unbroken)
    resumed = riskrl.resume("broken")
    assert same_weights(resumed, unbroken)
    assert resumed.result | {"seconds": 0} == unbroken.result | {"seconds": 0}


@pytest.mark.parametrize(
    ("env", "risk", "policy"),
    [("three_assets", "wang", "dirichlet"), ("guarded_maze", "cvar", "auto")],
)
def test_no_tensor_is_made_on_the_default_device(learner, env, risk, policy):
    built, _ = assemble(Settings(env, risk, policy, learner))
    with torch.device("meta"):
        updates = [built.step(done, 10_000) for done in (0, 5000)]
        built.finish(1000)
    assert all(update.episodes.totals.isfinite().all() for update in updates)


@pytest.mark.parametrize("risk", presets.names("risk"))
def test_every_measure_trains_to_finite_numbers(learner, risk):
    agent = riskrl.train(CoinThenGamble(), risk, learner=learner, steps=2000, eval_episodes=100)
    assert all(weights.isfinite().all() for weights in agent.policy.parameters())
    assert agent.policy.network.weight.any() and math.isfinite(agent.result["risk"])


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("env", "policy"),
    [
        ("three_assets", "dirichlet"),
        ("betting", "auto"),
        ("guarded_maze", "auto"),
        ("river_swim", "auto"),
        ("inventory", "auto"),
        ("CartPole-v1", "auto"),
        ("Pendulum-v1", "auto"),
    ],
)
def test_a_run_moves_between_devices(learner, env, policy):
    settings = {"learner": learner, "policy": policy, "eval_episodes": 20}
    riskrl.train(env, "cvar", steps=2000, device="cuda", out="run", **settings)
    riskrl.resume("run", steps=6000, device="cpu")
    assert riskrl.resume("run", steps=10_000, device="cuda").result["env_steps"] >= 10_000


@pytest.mark.cuda
def test_it_learns_on_cuda(learner):
    agent = riskrl.train("three_assets", "cvar", learner=learner, steps=400_000, device="cuda")
    assert agent.act([0.0]) == 2
