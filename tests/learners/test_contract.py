"""What holds for every learner, and for the two that take any static problem."""

import math
import os
import signal

import pytest
import torch

import riskrl
from riskrl import presets, trainer
from riskrl.assembly import Settings, assemble
from riskrl.interrupts import Stopped
from tests.toys import CoinThenGamble, Target, same_weights

general = pytest.mark.parametrize("learner", ["ppo", "reinforce"])
NOISY = riskrl.GymEnv("Scripted-v0", {"fault": "global_noise"})
NESTED = {"risk": "cvar", "objective": "nested"}
COUNTING = ("rodi", "ovi_drm", "rodi_model_free", "rodi_rep", "rsvi", "rsvi2", "posterior_sampling")
PULLING = ("thompson", "confidence_band", "llc_ucb", "glc_ucb")
CASES = [
    ("ppo", {"env": "betting", "risk": "mean", "constraint": ("cvar", 5)}),
    *((name, {"env": "CartPole-v1", "risk": "cvar"}) for name in ("ppo", "reinforce")),
    *(
        (name, {"env": NOISY, "risk": "entropic"})
        for name in ("ppo", "reinforce", "distributional")
    ),
    *(
        (name, {"env": "three_assets", "risk": "wang", "policy": "dirichlet"})
        for name in ("ppo", "reinforce", "pathwise")
    ),
    ("pathwise", {"env": "hedging", "risk": "mean", "constraint": ("cvar", 0.05), "steps": 20_000}),
    ("distributional", {"env": "guarded_maze", "risk": "cvar", "steps": 1500}),
    ("actor_critic", {"env": Target, **NESTED, "steps": 20_000}),
    ("actor_critic", {"env": "inventory", **NESTED, "steps": 20_000}),
    ("actor_critic", {"env": "Pendulum-v1", **NESTED}),
    ("q_learning", {"env": riskrl.Inventory(5, 3), **NESTED, "steps": 30_000}),
    *((name, {"env": "rapids", "risk": "entropic", "steps": 400}) for name in COUNTING),
    *((name, {"env": "beta_arms", "risk": "cvar", "steps": 50}) for name in PULLING),
]
every = pytest.mark.parametrize(("learner", "settings"), CASES)


def test_every_learner_has_a_case():
    assert {name for name, _ in CASES} == set(presets.names("learner")) - {"auto"}


@general
@pytest.mark.parametrize(("risk", "asset"), [("mean", 1), ("cvar", 2), ("mean_std", 0), ("var", 2)])
def test_each_measure_buys_its_own_asset(learner, risk, asset):
    agent = riskrl.train("three_assets", risk, learner=learner, steps=400_000, eval_episodes=500)
    assert agent.act([0.0]) == asset


@general
def test_memory_beats_every_policy_without_it(learner):
    agent = riskrl.train(CoinThenGamble(), riskrl.CVaR(0.75), learner=learner, steps=200_000)
    assert agent.result["risk"] == pytest.approx(-14 / 3, abs=0.1)


@every
def test_a_stopped_run_resumes_to_the_same_bits_and_is_presented(learner, settings, monkeypatch):
    settings = {"learner": learner, "steps": 4000, "eval_episodes": 20} | settings
    unbroken = riskrl.train(**settings)
    count = trainer.Trainer._count

    def stop_half_way(self, update):
        count(self, update)
        if self.progress.env_steps >= settings["steps"] / 4:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Stopped, match="riskrl resume broken"):
        patch.setattr(trainer.Trainer, "_count", stop_half_way)
        riskrl.train(**settings, out="broken")
    assert riskrl.load("broken").result is None
    resumed = riskrl.resume("broken")
    assert same_weights(resumed, unbroken)
    assert resumed.result | {"seconds": 0} == unbroken.result | {"seconds": 0}
    assert math.isfinite(riskrl.evaluate("broken", eval_episodes=5)["risk"])
    assert "data:image/png" in riskrl.write_report("broken").read_text("utf-8")


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        ("ppo", {"env": "guarded_maze", "risk": "cvar"}),
        ("pathwise", {"env": "portfolio", "risk": "cvar"}),
        ("actor_critic", {"env": "stat_arb", **NESTED}),
        ({"critic": "one_transition"}, {"env": "portfolio", **NESTED}),
        *(case for case in CASES if case[1]["env"] in ("three_assets", "hedging", "guarded_maze")),
    ],
)
def test_no_tensor_is_made_on_the_default_device(learner, settings):
    built, _ = assemble(Settings(learner=learner, **settings))
    with torch.device("meta"):
        updates = [built.step(done, 10_000) for done in (0, 5000)]
        built.finish(1000)
    assert all(update.episodes.totals.isfinite().all() for update in updates)


@general
@pytest.mark.parametrize("risk", [x for x in presets.names("risk") if presets.complete("risk", x)])
def test_every_measure_trains_to_finite_numbers(learner, risk):
    agent = riskrl.train(CoinThenGamble(), risk, learner=learner, steps=2000, eval_episodes=100)
    assert all(weights.isfinite().all() for weights in agent.policy.parameters())
    assert agent.policy.network.weight.any() and math.isfinite(agent.result["risk"])


@pytest.mark.cuda
@every
def test_a_run_moves_between_devices(learner, settings):
    settings = {"learner": learner, "steps": 2000, "eval_episodes": 20} | settings
    steps = riskrl.train(**settings, device="cuda", out="run").result["env_steps"]
    riskrl.resume("run", steps=2 * steps, device="cpu")
    assert riskrl.resume("run", steps=5 * steps, device="cuda").result["env_steps"] >= 5 * steps


@general
@pytest.mark.cuda
def test_it_learns_on_cuda(learner):
    agent = riskrl.train("three_assets", "cvar", learner=learner, steps=400_000, device="cuda")
    assert agent.act([0.0]) == 2


class Homebound(Target):
    """Keeps a constant on the CPU."""

    def step(self, state, action, noise):
        return super().step(state, action * torch.ones(1, 1), noise)


@pytest.mark.parametrize(
    ("env", "steps", "gains"),
    [
        ("betting", 10**8, True),
        (Target, 10**8, True),
        ("betting", None, False),
        ("betting", 10**6, False),
        ("CartPole-v1", 10**8, False),
        ("beta_arms", 10**8, False),
        (Homebound, 10**8, False),
    ],
)
@pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=pytest.mark.cuda)])
def test_auto_takes_a_gpu_only_where_it_gains(env, steps, gains, gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    learner, _ = assemble(Settings(env, "cvar", steps=steps))
    assert learner.problem.device.type == ("cuda" if gains and gpu else "cpu")


def test_an_episode_too_long_for_a_graph_is_refused_at_once():
    env = Target()
    env.horizon = 10**9
    with pytest.raises(ValueError, match=r"up to 50,000 steps.*learner=ppo"):
        riskrl.train(env, "mean")
