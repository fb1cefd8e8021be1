"""The GPU beside one CPU thread: python scripts/device_benchmark.py [SECTION ...]"""

import sys
import tempfile
import time

import torch

import riskrl
from riskrl.training.build import Settings, build

DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()


def batches():
    """Env steps a second of ppo on betting, learning included."""
    print("| Steps a batch |", " | ".join(DEVICES), "|")
    for batch in (20_000, 100_000, 500_000):
        rates = []
        for device in DEVICES:
            settings = Settings("betting", "cvar", learner={"batch": batch}, device=device)
            learner, _ = build(settings)
            for done in (0, batch):
                learner.step(done, 10**9)
            start = time.perf_counter()
            steps = sum(learner.step(batch * (2 + i), 10**9).env_steps for i in range(4))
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
