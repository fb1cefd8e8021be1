"""What holds for every learner, and for the two that take any static problem."""

import math
import os
import signal
from functools import partial

import pytest
import torch

import riskrl
from riskrl.collectors.source import EnvSource
from riskrl.config import presets
from riskrl.learners.base import iterate
from riskrl.training import trainer
from riskrl.training.build import Settings, build
from riskrl.training.interrupts import Stopped
from riskrl.training.selection import select_policy
from tests.toys import CoinThenGamble, Target, same_weights

general = pytest.mark.parametrize("learner", ["ppo", "reinforce"])
NOISY = riskrl.GymEnv("Scripted-v0", {"fault": "global_noise"})
NESTED = {"risk": "cvar", "objective": "nested"}
COUNTING = ("rodi", "ovi_drm", "rodi_model_free", "rodi_rep", "rsvi", "rsvi2", "posterior_sampling")
PULLING = ("thompson", "confidence_band", "llc_ucb", "glc_ucb")
SHORT_COURIER = riskrl.Courier(horizon=8, wet=0.3)
TWO_LIMITS = [("cvar", 1.5, "cost"), (riskrl.Chance(0), 0.3, "cost")]
CASES = [
    ("ppo", {"env": riskrl.Betting(rounds=3), "risk": "mean", "constraint": ("cvar", 5)}),
    ("ppo", {"env": SHORT_COURIER, "risk": "mean", "constraint": TWO_LIMITS}),
    *((name, {"env": "CartPole-v1", "risk": "cvar"}) for name in ("ppo", "reinforce")),
    *(
        (name, {"env": NOISY, "risk": "entropic", "steps": 1500})
        for name in ("ppo", "reinforce", "distributional")
    ),
    *(
        (name, {"env": "three_assets", "risk": "wang", "policy": "dirichlet"})
        for name in ("ppo", "reinforce", "pathwise")
    ),
    ("pathwise", {"env": "hedging", "risk": "mean", "constraint": ("cvar", 0.05), "steps": 20_000}),
    ("distributional", {"env": "guarded_maze", "risk": "cvar", "steps": 1500}),
    (
        "distributional",
        {"env": SHORT_COURIER, "risk": "mean", "constraint": TWO_LIMITS, "steps": 600},
    ),
    (
        "distributional",
        {"env": "three_assets", "risk": "wang", "policy": "dirichlet", "steps": 600},
    ),
    ("actor_critic", {"env": Target, **NESTED, "steps": 20_000}),
    ("actor_critic", {"env": "inventory", **NESTED, "steps": 20_000}),
    ("actor_critic", {"env": "Pendulum-v1", **NESTED, "steps": 2400}),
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
    steps = 150_000 if learner == "ppo" else 400_000
    agent = riskrl.train("three_assets", risk, learner=learner, steps=steps, eval_episodes=500)
    assert agent.act([0.0]) == asset


# The first action costs 0 or, one time in five, 1. The second costs 0.3. So the mean prefers the
# first, while CVaR at tail 0.2 and entropic risk at aversion 3 prefer the second.
def gamble(**settings):
    return riskrl.Tabular([[[0.8, 0.2], [1, 0]]] * 2, [[[0, 1], [0.3, 0.3]]] * 2, **settings)


class OneTarget(Target):
    horizon = 1


ARMS = riskrl.Arms([[0, 0, 0, 0, 1], [0.3]])
CVAR, ENTROPIC = riskrl.CVaR(0.2), riskrl.Entropic(3)
OPTIMA = {
    **{name: (gamble(horizon=1), CVAR, {"steps": 20_000}, 0.3) for name in ("ppo", "reinforce")},
    "distributional": (gamble(horizon=1), CVAR, {"steps": 2000}, 0.3),
    "actor_critic": (gamble(horizon=2), CVAR, {"steps": 50_000, "objective": "nested"}, 0.6),
    "q_learning": (gamble(), CVAR, {"steps": 50_000, "objective": "nested", "discount": 0.5}, 0.6),
    # One step's (a - 1)^2 + a^2 is least at a = 1/2.
    "pathwise": (OneTarget, riskrl.MeanVariance(1), {"steps": 100_000}, 0.5),
    **{name: (gamble(horizon=2), ENTROPIC, {"steps": 2000}, 0.6) for name in COUNTING},
    **{name: (ARMS, CVAR, {"steps": 3000}, 0.3) for name in PULLING},
}


@pytest.mark.parametrize("learner", sorted(set(presets.names("learner")) - {"auto"}))
def test_every_learner_finds_an_optimum_that_is_not_the_means(learner):
    env, risk, settings, optimum = OPTIMA[learner]
    result = riskrl.train(env, risk, learner=learner, eval_episodes=20_000, **settings).result
    assert result["risk"] == pytest.approx(optimum, rel=0.03) and not result["beaten_by"]


def test_distributional_swims_past_a_sure_pittance():
    agent = riskrl.train("river_swim", riskrl.CVaR(0.5), learner="distributional", steps=12_000)
    assert agent.result["risk"] < -1  # resting scores -0.1, and the optimum is -1.2


def test_distributional_finds_the_bolder_action_where_that_is_best():
    result = riskrl.train(gamble(horizon=1), riskrl.CVaR(0.9), learner="distributional", steps=2000)
    assert result.result["risk"] == pytest.approx(0.2 / 0.9)


@pytest.mark.parametrize("optimizer", ["RMSprop", partial(torch.optim.SGD, momentum=0.9)])
@pytest.mark.parametrize("learner", ["ppo", "reinforce", "pathwise", "actor_critic"])
def test_any_torch_optimizer_trains_and_resumes(learner, optimizer):
    settings = {"learner": presets.preset("learner", learner), "steps": 3000, "eval_episodes": 10}
    usual = riskrl.train(Target, "mean", **settings)
    settings["learner"] |= {"optimizer": optimizer}
    own = riskrl.train(Target, "mean", **settings)
    assert own.policy.network.weight.any() and not same_weights(own, usual)
    assert riskrl.resume(own.folder, steps=30_000).result["env_steps"] >= 30_000


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({"env": "coin", "risk": "entropic", "steps": 2000}, {"rate": 0.005, "clip": 0.2}),
        (
            {"env": "rapids", "risk": "entropic", "steps": 800},
            {"_target_": "riskrl.Rodi", "scale": 0.04},
        ),
    ],
)
def test_a_key_set_to_its_default_changes_nothing(settings, keys):
    plain = riskrl.train(**settings, learner={k: x for k, x in keys.items() if k == "_target_"})
    spelt = riskrl.train(**settings, learner=keys)
    assert same_weights(plain, spelt)
    assert plain.result | {"seconds": 0} == spelt.result | {"seconds": 0}


@pytest.mark.parametrize("risk", ["entropic", "cvar"])
def test_the_default_steps_do_not_change_the_learner(risk):
    unset, config = build(Settings("coin", risk))
    again, same = build(Settings("coin", risk, steps=config["steps"]))
    assert type(unset) is type(again) and config == same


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
    if settings["env"] is next(case["env"] for name, case in CASES if name == learner):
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
    built, _ = build(Settings(learner=learner, **settings | {"steps": 10_000}))
    source, done = EnvSource(built.problem), 0
    with torch.device("meta"):
        while done < 10_000:
            update = iterate(built, source, done)
            done += max(update.env_steps, 2500 * (learner != "ppo"))
            assert update.played.costs.isfinite().all()
        select_policy(source, built.candidates(), 1000, 10)
        built.findings(), built.curves()


@general
@pytest.mark.parametrize("risk", [x for x in presets.names("risk") if presets.complete("risk", x)])
def test_every_measure_trains_to_finite_numbers(learner, risk):
    agent = riskrl.train(CoinThenGamble(), risk, learner=learner, steps=800, eval_episodes=100)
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
    learner, _ = build(Settings(env, "cvar", steps=steps))
    assert learner.problem.device.type == ("cuda" if gains and gpu else "cpu")


def test_an_episode_too_long_for_a_graph_is_refused_at_once():
    env = Target()
    env.horizon = 10**9
    with pytest.raises(ValueError, match=r"up to 50,000 steps.*learner=ppo"):
        riskrl.train(env, "mean")
