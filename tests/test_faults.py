"""For each family of learners: no finished work is lost, and no wrong number is reported."""

import errno
import multiprocessing
import os
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import riskrl
from riskrl.config import presets
from riskrl.training import store, trainer
from riskrl.training.interrupts import explain
from tests.toys import same_weights

FAMILIES = {
    "ppo": {"env": "coin", "risk": "cvar", "steps": 8000},
    "pathwise": {"env": riskrl.Portfolio(horizon=2), "risk": "cvar", "steps": 20_000},
    "actor_critic": {"env": "coin", "risk": "cvar", "objective": "nested", "steps": 120_000},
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
    monkeypatch.setattr(trainer, "_SAVE_SHARE", float("inf"))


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
    def fsync(_):
        if len(list(Path("run/checkpoints").glob("*.pt"))) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*run") as full:
        patch.setattr(os, "fsync", fsync)
        train(learner, "run")
    assert riskrl.load("run").result is None and "free some space" in explain(full.value)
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


def in_a_fork(work):
    """Starts `work`. The process exits with 0 if that returns."""
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


@each
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_read_only_run_loads_and_is_scored_but_refuses_to_grow(learner):
    whole = train(learner, "run")
    score = riskrl.evaluate("run", eval_episodes=20)
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    for path in [Path("run"), *Path("run").rglob("*")]:
        path.chmod(0o555)
    Path().chmod(0o555)

    def as_a_reader():
        if os.geteuid() == 0:  # root may write anywhere
            os.setgid(65534), os.setuid(65534)
        assert alike(riskrl.load("run"), whole)
        with pytest.raises(PermissionError, match="run"):
            riskrl.resume("run", steps=10 * whole.result["env_steps"])
        with pytest.raises(PermissionError, match="another"):
            train(learner, "another")

    (process := in_a_fork(as_a_reader)).join()
    assert process.exitcode == 0 and all(path.read_bytes() == x for path, x in before.items())
    assert riskrl.evaluate("run", eval_episodes=20) == score
    Path().chmod(0o755)


@each
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_second_process_is_turned_away_and_does_no_harm(learner, monkeypatch):
    whole, save, rivals = train(learner, "whole"), store.Run.save_checkpoint, []

    def intrude():
        with pytest.raises(ValueError, match="another process"):
            riskrl.resume("run")

    def save_beside_a_rival(*arguments):
        save(*arguments)
        if not rivals:
            rivals.append(in_a_fork(intrude))
            rivals[0].join()

    monkeypatch.setattr(store.Run, "save_checkpoint", save_beside_a_rival)
    assert alike(train(learner, "run"), whole) and rivals[0].exitcode == 0


FAULTS = [
    ("raises", 0, "market is closed"),
    ("nan_reward", 0, "NaN or infinite cost"),
    ("nan_observation", 0, "NaN or infinite"),
    ("shape", 0, "shape"),
]


@pytest.mark.parametrize(
    ("learner", "fault", "workers", "cause"),
    [
        *(
            (x, *fault)
            for x in ("ppo", "reinforce", "actor_critic", "distributional")
            for fault in FAULTS
        ),
        ("ppo", "dies", 1, "died with status 3"),
    ],
)
def test_a_gymnasium_env_that_fails_mid_run_loses_no_saved_work(learner, fault, workers, cause):
    env = riskrl.GymEnv("Scripted-v0", {"fault": fault, "after": 1600}, 3, workers, width=2)
    with pytest.raises(Exception, match=cause):
        riskrl.train(env, "mean", learner=learner, steps=4000, out="run", quiet=True)
    assert riskrl.load("run").result is None
    assert store.Run("run").checkpoint()["progress"]["env_steps"] > 500
    assert not getattr(env.vector_env(1), "_workers", None)


def test_arms_that_turn_to_nan_are_named():
    class Souring(riskrl.Arms):
        calls = 0

        def quantile(self, arm, level):
            self.calls += 1
            return super().quantile(arm, level) * (1 if self.calls < 20 else torch.nan)

    with pytest.raises(ValueError, match=r"Souring .*NaN"):
        riskrl.train(Souring([[0, 1], [0.4]]), "cvar", steps=100, out="run")
    assert riskrl.load("run").result is None


def test_output_to_a_closed_pipe_loses_nothing():
    program = shlex.join([sys.executable, "-m", "riskrl", "train", "env=coin", "steps=500"])
    done = subprocess.run(f"{program} out=run | true", shell=True, capture_output=True)
    assert done.stderr == b"" and riskrl.load("run").result["env_steps"] >= 500
