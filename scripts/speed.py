"""riskrl beside its peers, on one core: python scripts/speed.py [ROW ...]

It needs `pip install ".[benchmark]"`, and an otherwise idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import peers
import torch

import riskrl
from riskrl import CVaR
from riskrl.collectors.source import EnvSource
from riskrl.learners.base import iterate
from riskrl.seeding import Stream, seeded
from riskrl.training.build import Settings, build
from riskrl.training.selection import select_policy

RISKRL = [sys.executable, "-m", "riskrl"]


def show(work, ours, theirs, ratio):
    print(f"| {work} | {ours} | {theirs} | {ratio:.2f} |", flush=True)


def timed(command):
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, printed


def learned(steps=None, **keys):
    """The learner after a run, its env steps and its seconds, without the final scoring."""
    learner, config = build(Settings(steps=steps, **keys))
    source = EnvSource(learner.problem)
    done, updates, start = 0, 0, time.perf_counter()
    while done < config["steps"]:
        with seeded(config["seed"], Stream.TRAINING, updates):
            done, updates = done + iterate(learner, source, done).env_steps, updates + 1
    return learner, done, time.perf_counter() - start


def rate():
    """A minibatch is 32 steps an env. Ours and SB3's are the medians of three turns."""
    for envs, length, steps in ((8, 128, 60_000), (8, 512, 120_000), (256, 128, 330_000)):
        learner, turns = {"batch": length * envs, "epochs": 4, "minibatches": length // 32}, []
        for _ in range(3):
            env = riskrl.GymEnv("CartPole-v1", width=envs)
            _, done, seconds = learned(steps, env=env, risk="mean", learner=learner)
            turns.append((done / seconds, peers.sb3_rate(envs, length, steps)))
        ours, sb3 = np.median(turns, 0)
        torchrl = peers.torchrl_rate(envs, length, steps // 3)
        work = f"PPO steps a second, {envs} envs, {length} steps each"
        text = f"SB3 {sb3:,.0f}, TorchRL {torchrl:,.0f}"
        show(work, f"{ours:,.0f}", text, ours / max(sb3, torchrl))


def command():
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    for env, steps in (
        ("CartPole-v1", 100_000),
        ("FrozenLake-v1", 300_000),
        ("Sailing-v0", 200_000),
    ):
        with tempfile.TemporaryDirectory() as out:
            keys = [
                f"env.id=peers:{env}",
                "risk=mean",
                f"steps={steps}",
                "eval_episodes=200",
                f"out={out}",
            ]
            ours, _ = timed([*RISKRL, "train", *keys])
            reward = -json.loads(Path(out, "result.json").read_text())["mean"]
        theirs, printed = timed([sys.executable, peers.__file__, env, str(steps)])
        texts = f"{ours:.1f} s, reward {reward:.3g}", f"{theirs:.1f} s, reward {float(printed):.3g}"
        show(f"The whole command, {env}, {steps:,} steps", *texts, theirs / ours)


def betting():
    """Ours is the shortest run that reaches 90%, settling included. SB3 stops when it does."""
    risk, best = CVaR(0.2), riskrl.solve("betting", CVaR(0.2)).optimum
    # A slightly wider tail adds the optimal threshold to the mean of the tail, which reveals it.
    wider = riskrl.solve("betting", CVaR(0.2 + 1e-7)).optimum
    threshold = ((0.2 + 1e-7) * wider - 0.2 * best) / 1e-7

    def reached(policy):
        law = riskrl.cost_distribution("betting", policy)
        return risk(law.costs, law.weights) <= 0.9 * best

    def ours(seed, **settings):
        for steps in (
            300_000,
            400_000,
            500_000,
            700_000,
            1_000_000,
            1_500_000,
            2_000_000,
            3_000_000,
        ):
            learner, _, seconds = learned(
                steps, env="betting", risk=risk, seed=seed, learner=settings
            )
            start, source = time.perf_counter(), EnvSource(learner.problem)
            agent = select_policy(source, learner.candidates(), learner.trial_steps(), 6).agent
            seconds += time.perf_counter() - start
            if reached(agent):
                return seconds
        return np.inf

    def theirs(seed):
        model = peers.sb3(partial(peers.Shortfall, 16 - threshold), 64, seed, **peers.BETTING)

        def greedy(step, seen, _):
            inputs = peers.Shortfall.seen(seen[:, 0].numpy(), step)
            return model.predict(inputs, deterministic=True)[0]

        seconds = 0.0
        while seconds < 90 and not reached(greedy):
            start = time.perf_counter()
            model.learn(120_000, reset_num_timesteps=False)
            seconds += time.perf_counter() - start
        return seconds

    def listed(times):
        return ", ".join(f"{x:.1f}" for x in sorted(times)) + " s"

    peer = [theirs(seed) for seed in range(5)]
    # The second is the best of fifteen settings that were tried on other seeds.
    for settings in ({}, {"rate": 0.01, "entropy": 0.3}):
        own = [ours(seed, **settings) for seed in range(5)]
        work = f"To 90% of the betting optimum, {settings or 'default'}"
        show(work, listed(own), listed(peer), np.median(peer) / np.median(own))


def cvar():
    from pfhedge.nn.functional import expected_shortfall
    from skfolio.measures import cvar as theirs

    def milliseconds(call):
        return 100 * min(timeit.repeat(call, number=10, repeat=7))

    for shape in ((1_000_000,), (4096, 256)):
        costs, weights = torch.randn(shape), torch.rand(shape[-1])
        gains, weights = -costs.numpy().T, weights / weights.sum()
        rivals = {
            "unweighted": {
                "skfolio": partial(theirs, gains, 0.95),
                "pfhedge": partial(expected_shortfall, -costs, 0.05, dim=-1),
            },
            "weighted": {"skfolio": partial(theirs, gains, 0.95, weights.numpy())},
        }
        for kind, calls in rivals.items():
            ours = milliseconds(partial(CVaR(0.05), costs, weights if kind == "weighted" else None))
            times = {name: milliseconds(call) for name, call in calls.items()}
            text = ", ".join(f"{name} {ms:.2f} ms" for name, ms in times.items())
            show(
                f"CVaR of {' x '.join(map(str, shape))}, {kind}",
                f"{ours:.2f} ms",
                text,
                min(times.values()) / ours,
            )


def hedging():
    theirs, goal = peers.pfhedge_tuned()
    for updates in (20, 30, 45, 70, 100, 150, 300):
        learner, _, ours = learned(env="hedging", risk=CVaR(0.1), learner={"updates": updates})
        reached = CVaR(0.1)(EnvSource(learner.problem).play(learner.agent(), 200_000).costs)
        if reached <= goal:
            break
    show(
        "Hedging",
        f"{ours:.1f} s, CVaR {reached:.4f}",
        f"{theirs:.1f} s, CVaR {goal:.4f}",
        theirs / ours,
    )


def overhead():
    for env, steps in (("betting", 2_000_000), ("CartPole-v1", 100_000)):
        turns = [
            [learned(steps, env=env, risk=risk)[1:] for risk in (CVaR(0.1), "mean")]
            for _ in range(3)
        ]
        ours, mean = np.median([[1e6 * s / done for done, s in turn] for turn in turns], 0)
        show(
            f"A step of ppo with CVaR, {env}",
            f"{ours:.2f} µs",
            f"the mean: {mean:.2f} µs",
            mean / ours,
        )


def start():
    def first_update():
        with tempfile.TemporaryDirectory() as out:
            began, process = time.perf_counter(), subprocess.Popen([*RISKRL, "train", f"out={out}"])
            while not any(Path(out).glob("checkpoints/*.pt")):
                time.sleep(0.01)
            seconds = time.perf_counter() - began
            process.kill()
            process.wait()
        return seconds

    ours = np.median([first_update() for _ in range(3)])
    theirs = np.median([timed([sys.executable, "-c", "import torch"])[0] for _ in range(3)])
    show(
        "Start to the first checkpoint",
        f"{ours:.1f} s",
        f"import torch: {theirs:.1f} s",
        theirs / ours,
    )


def act():
    agent, seen = learned(2000, env="CartPole-v1", risk="cvar")[0].agent(), np.zeros(4, np.float32)
    seconds = min(timeit.repeat(lambda: agent.act(seen, 1.0), number=1000, repeat=5))
    print(f"| One agent.act call | {1000 * seconds:.0f} µs | | |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.empty(30 << 20, dtype=torch.uint8)  # as the trainer does, and for the peers too
    rows = {
        row.__name__: row for row in (rate, command, betting, cvar, hedging, overhead, start, act)
    }
    print("| Work | riskrl | Peer | Times faster |\n|---|---|---|---|")
    for name in sys.argv[1:] or rows:
        rows[name]()
