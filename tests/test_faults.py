"""For each family of learners: no finished work is lost, and no wrong number is reported."""

import errno
import multiprocessing
import os
import random
from pathlib import Path

import pytest
import torch

import riskrl
from riskrl import presets, store, trainer
from tests.toys import same_weights

FAMILIES = {
    "ppo": {"env": "coin", "risk": "cvar", "steps": 20_000},
    "pathwise": {"env": riskrl.Portfolio(horizon=2), "risk": "cvar", "steps": 20_000},
    "actor_critic": {"env": "coin", "risk": "cvar", "objective": "nested", "steps": 300_000},
    "distributional": {"env": "coin", "risk": "cvar", "steps": 1500},
    "rodi": {"env": "coin", "risk": "entropic", "steps": 300},
    "thompson": {"env": riskrl.Arms([[0, 1], [0.4]]), "risk": "cvar", "steps": 50},
}
each = pytest.mark.parametrize("learner", FAMILIES)


def train(learner, out):
    if Path(out, store.CONFIG).exists():
        return riskrl.resume(out, quiet=True)
    return riskrl.train(**FAMILIES[learner], learner=learner, eval_episodes=50, out=out, quiet=True)


def alike(first, second):
    results = (agent.result | {"seconds": 0} for agent in (first, second))
    return same_weights(first, second) and next(results) == next(results)


@pytest.fixture(autouse=True)
def saving_every_update(monkeypatch):
    monkeypatch.setattr(trainer, "_SAVE_SECONDS", 0)


@each
@pytest.mark.filterwarnings("ignore:.*fork")
def test_twenty_kills_at_random_moments_cost_no_bits(learner):
    whole, rng = train(learner, "whole"), random.Random(0)
    for _ in range(20):
        process = multiprocessing.get_context("fork").Process(target=train, args=(learner, "é b"))
        process.start()
        process.join(rng.uniform(0.02, 0.1 + whole.result["seconds"] / 6))
        process.kill()
        process.join()
        assert process.exitcode in (0, -9)
    assert alike(train(learner, "é b"), whole)


@each
def test_a_full_disk_and_then_a_damaged_checkpoint_cost_no_bits(learner, monkeypatch):
    room = iter(range(3))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*run"):
        patch.setattr(os, "fsync", fsync)
        train(learner, "run")
    assert riskrl.load("run").result is None
    newest = max(Path("run/checkpoints").glob("*.pt"))
    newest.write_bytes(newest.read_bytes()[:-99])
    with pytest.warns(UserWarning, match="using the checkpoint before"):
        assert alike(train(learner, "run"), train(learner, "whole"))


@pytest.mark.parametrize("learner", list(FAMILIES)[:4])
def test_a_diverging_loss_is_named_and_reports_nothing(learner):
    settings = presets.preset("learner", learner) | {"rate": 1e9}
    with pytest.raises(ValueError, match="diverged"):
        riskrl.train(**FAMILIES[learner], learner=settings, out="run")
    assert not Path("run", store.RESULT).exists()


class Souring(riskrl.Portfolio):
    """Goes wrong after a while."""

    fault, calls = None, 0

    def step(self, state, action, noise):
        state, cost, done = super().step(state, action, noise)
        self.calls += 1
        if self.calls > 30:
            cost = cost * torch.nan if self.fault == "NaN" else cost.unsqueeze(-1)
        return state, cost, done


@pytest.mark.parametrize("fault", ["NaN", "tensor"])
@pytest.mark.parametrize("learner", ["ppo", "reinforce", "pathwise", "actor_critic"])
def test_an_env_that_goes_wrong_mid_run_is_named(learner, fault):
    env = Souring(horizon=2)
    env.fault = fault
    with pytest.raises(ValueError, match=f"Souring .*{fault}"):
        riskrl.train(env, "mean", learner=learner, steps=1e6, out="run")
    assert riskrl.load("run").result is None
