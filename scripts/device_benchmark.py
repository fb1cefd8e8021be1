"""The GPU beside one CPU thread: python scripts/device_benchmark.py [SECTION ...]"""

import sys
import tempfile
import time

import torch

import riskrl
from riskrl.collectors.source import EnvSource
from riskrl.learners.base import iterate
from riskrl.training.build import Settings, build

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()


def batches():
    """Env steps a second of ppo for the mean on betting, learning included."""
    print("| Steps a batch |", " | ".join(DEVICES), "|")
    for batch in (20_000, 100_000, 500_000):
        rates = []
        for device in DEVICES:
            settings = Settings("betting", "mean", learner={"batch": batch}, device=device)
            learner, _ = build(settings)
            learner.steps, source = 10**9, EnvSource(learner.problem)
            for done in (0, batch):
                iterate(learner, source, done)
            start = time.perf_counter()
            steps = sum(iterate(learner, source, batch * (2 + i)).env_steps for i in range(4))
            rates.append(f"{steps / (time.perf_counter() - start):,.0f}")
        print(f"| {batch:,} |", " | ".join(rates), "|", flush=True)


def defaults():
    """Whole default runs on the fastest device, from the first step to result.json."""
    print("| Run | Steps | Seconds | Steps a second | Risk | Optimum |")
    for env, tail in (("betting", 0.2), ("betting", 0.1), ("hedging", 0.1)):
        with tempfile.TemporaryDirectory() as out:
            agent = riskrl.train(env, riskrl.CVaR(tail), device=DEVICES[-1], out=out, quiet=True)
        steps, seconds, risk, best = map(
            agent.result.get, ("env_steps", "seconds", "risk", "optimum")
        )
        cells = f"{steps:,} | {seconds:.1f} | {steps / seconds:,.0f} | {risk:.5g} | {best}"
        print(f"| {env}, CVaR {tail} | {cells} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or ("batches", "defaults"):
        {"batches": batches, "defaults": defaults}[name]()
