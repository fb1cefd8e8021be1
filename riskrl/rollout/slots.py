"""Episodes of a Gymnasium env: a copy that ends one takes up the next.

The books are kept in NumPy, whose small operations cost a quarter of torch's.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from riskrl.envs.gym_adapter import GymEnv
from riskrl.problem import Problem
from riskrl.rollout.records import Episodes, Player, Steps, fresh_seed, require_finite


def in_slots(
    problem: Problem, count: int, player: Player, record: list[Steps] | None, together: bool
) -> Episodes:
    """If episodes must stay `together` in time, new ones wait until all copies are free."""
    env, device, horizon, discount = problem.env, problem.device, problem.horizon, problem.discount
    assert isinstance(env, GymEnv)
    move: Callable[[np.ndarray], Tensor] = torch.from_numpy
    if device.type != "cpu":
        move = lambda array: torch.from_numpy(array).to(device)  # noqa: E731
    seeds = np.random.default_rng(fresh_seed()).integers(2**48, size=count)
    totals, rows = np.zeros(count), []
    begun = env_steps = cut = 0
    while begun < count:
        slot = np.arange(min(problem.width, count - begun))
        episode, begun = begun + slot, begun + len(slot)
        copies = env.copies(len(slot))
        seen = env.start(copies, slot.tolist(), seeds[episode].tolist())
        time, spent, tick = np.zeros_like(slot), np.zeros(len(slot)), 0
        while len(slot):
            decide, slots, ended = player(move(episode)), slot.tolist(), None
            for _ in range(horizon - time.max()):
                inputs, sample, action = decide(
                    tick if together else move(time), move(seen), move(spent)
                )
                seen, cost, ended = env.advance(copies, slots, action)
                cost = cost if discount == 1 else cost * discount**time
                spent = spent + cost
                if record is not None:
                    rows.append((episode, time, cost, spent, slot, inputs, sample))
                time, tick, env_steps = time + 1, tick + 1, env_steps + len(slots)
                if ended is not None:
                    break
            going = np.ones(len(slot), bool) if ended is None else ~ended
            cut += int(np.count_nonzero(going & (time == horizon))) * problem.cuts
            going &= time < horizon
            totals[episode] = spent
            if copies.refills and not together and begun < count:
                free = np.flatnonzero(~going)[: count - begun]
                episode, spent = episode.copy(), spent.copy()  # the rows hold these
                episode[free], begun = begun + np.arange(len(free)), begun + len(free)
                seen[free] = env.start(copies, slot[free].tolist(), seeds[episode[free]].tolist())
                time[free], spent[free], going[free] = 0, 0, True
            slot, episode, time, spent, seen = (
                x[going] for x in (slot, episode, time, spent, seen)
            )
    require_finite(env, "cost or reward", torch.from_numpy(totals))
    if record is not None:
        record.append(_steps(rows, seen.shape[1], move))
    return Episodes(move(totals), env_steps, cut)


def _steps(rows: list[tuple], columns: int, move: Callable[[np.ndarray], Tensor]) -> Steps:
    *books, inputs, sample = zip(*rows, strict=True)
    episode, time, cost, spent, slot = (move(np.concatenate(column)) for column in books)
    seen = torch.cat(inputs)
    state = torch.cat([slot.float().unsqueeze(-1), seen[:, :columns]], 1)
    return Steps(episode, time, seen, torch.cat(sample), cost, spent, state)
