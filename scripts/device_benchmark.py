"""Env steps a second of `ppo` on `betting`, learning included, on the CPU and on CUDA."""

import tempfile
import time

import torch

import riskrl
from riskrl.assembly import Settings, assemble


def speed(device: str, batch: int, updates: int = 10) -> float:
    learner, _ = assemble(Settings("betting", "cvar", learner={"batch": batch}, device=device))
    learner.step(0, 10**9)
    learner.step(batch, 10**9)
    start = time.perf_counter()
    steps = sum(learner.step(batch * (2 + i), 10**9).env_steps for i in range(updates))
    return steps / (time.perf_counter() - start)


def main() -> None:
    torch.set_num_threads(1)
    print("| Device | Steps a batch | Steps a second |\n|---|---|---|")
    devices = ["cpu"] + ["cuda"] * torch.cuda.is_available()
    for device in devices:
        for batch in (20_000, 500_000):
            print(f"| {device} | {batch:,} | {speed(device, batch):,.0f} |", flush=True)
    for device in devices:
        with tempfile.TemporaryDirectory() as out:
            print(f"\nDefault settings on {device}:")
            riskrl.train("betting", riskrl.CVaR(0.2), device=device, out=out)


if __name__ == "__main__":
    main()
