"""Where a run's tensors live."""

from dataclasses import replace

import torch

from riskrl.checks import unknown
from riskrl.envs.base import as_action, draw_noise
from riskrl.problem import Problem

# On a GPU, an update takes about as long for a million steps as for a few.
_WORTH_A_GPU = 30_000_000  # env steps of a run


def pick_device(name: str) -> torch.device:
    """The device of that name; "auto" starts out as the CPU."""
    kind, _, index = str(name).partition(":")
    if kind in ("auto", "cpu"):
        return torch.device("cpu")
    if kind != "cuda" or not (index or "0").isdigit():
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
    if int(index or 0) >= (found := torch.cuda.device_count()):
        raise ValueError(f"device={name} needs a CUDA GPU, and {found} were found; use device=cpu")
    torch.cuda.init()
    return torch.device("cuda", int(index or 0))


def on_faster_device(problem: Problem, steps: int) -> Problem:
    """Moved to a GPU if there is one, the run is large, and its env and measures work there."""
    if steps < _WORTH_A_GPU or not problem.env.branches or not torch.cuda.is_available():
        return problem
    env, device = problem.env, pick_device("cuda")
    try:
        noise = draw_noise(env, 2, device)
        action = as_action(env.action_space, [env.action_space.sample()] * 2).to(device)
        state, cost, _ = env.step(env.reset(noise), action, noise)
        results = [env.observe(state), *(risk(cost) for risk in problem.measures)]
    except (RuntimeError, TypeError):  # a user's code keeps tensors or arrays on the CPU
        return problem
    return replace(problem, device=device) if all(x.is_cuda for x in results) else problem
