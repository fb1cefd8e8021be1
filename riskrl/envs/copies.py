"""Numbered copies of a Gymnasium env, in this process or spread over worker processes.

Gymnasium's own vector envs step every copy and reset finished ones. Here a finished copy rests
unless it is given another episode, so that no short episode is counted more often than a long one.
This module imports no torch, which keeps workers small and quick to start.
"""

import contextlib
import os
import pickle
import random
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

Factory = Callable[[], gymnasium.Env]
Replies = tuple[Any, Any, list[bool]]  # observations, rewards, and whether each episode has ended


class Copies:
    """Copies are made when first reset. Both methods take a slot and an argument for each."""

    refills = True  # whether a slot can start an episode while others play on

    def __init__(self, factory: Factory) -> None:
        self._factory = factory
        self._envs: dict[int, gymnasium.Env] = {}

    def reset(self, slots: list[int], seeds: list[int]) -> list[Any]:
        for slot in slots:
            if slot not in self._envs:
                # Some envs draw from the global generator when made. They must not shift the
                # episodes' draws, since a resumed run makes its copies at another moment.
                state = np.random.get_state(), random.getstate()
                self._envs[slot] = self._factory()
                np.random.set_state(state[0])
                random.setstate(state[1])
        pairs = zip(slots, seeds, strict=True)
        return [self._envs[slot].reset(seed=seed)[0] for slot, seed in pairs]

    def step(self, slots: list[int], actions: list[Any]) -> Replies:
        envs, observations, rewards, ended = self._envs, [], [], []
        for slot, action in zip(slots, actions, strict=True):
            observation, reward, terminated, truncated, _ = envs[slot].step(action)
            observations.append(observation)
            rewards.append(reward)
            ended.append(bool(terminated or truncated))
        return observations, rewards, ended

    def close(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()


class RemoteCopies:
    """The same, with slot i living in worker i modulo their number."""

    refills = True

    def __init__(self, factory: Factory, workers: int) -> None:
        self._factory, self._count = factory, workers
        self._workers: list[subprocess.Popen] = []

    def reset(self, slots: list[int], seeds: list[int]) -> list[Any]:
        while len(self._workers) < self._count:
            # In a session of its own, a worker outlives Ctrl-C until the run has been saved.
            # It ends when its input closes, however this process dies.
            worker = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            self._workers.append(worker)
            self._send(worker, cloudpickle.dumps(self._factory))
        return self._call("reset", slots, seeds)

    def step(self, slots: list[int], actions: list[Any]) -> Replies:
        observations, rewards, ended = zip(*self._call("step", slots, actions), strict=True)
        return observations, rewards, list(ended)

    def close(self) -> None:
        while self._workers:
            worker = self._workers.pop()
            try:
                worker.communicate(timeout=5)
            except (subprocess.TimeoutExpired, BrokenPipeError):
                worker.kill()
                worker.wait()

    def _call(self, method: str, slots: list[int], values: list[Any]) -> list[Any]:
        shares: dict[subprocess.Popen, list[int]] = {}
        for i, slot in enumerate(slots):
            shares.setdefault(self._workers[slot % self._count], []).append(i)
        for worker, share in shares.items():
            self._send(worker, (method, [slots[i] for i in share], [values[i] for i in share]))
        replies: dict[int, Any] = {}
        for worker, share in shares.items():
            replies.update(zip(share, self._receive(worker), strict=True))
        return [replies[i] for i in range(len(slots))]

    def _send(self, worker: Any, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # reported by `_receive`
            pickle.dump(message, worker.stdin)
            worker.stdin.flush()

    def _receive(self, worker: Any) -> list[Any]:
        try:
            reply = pickle.load(worker.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise RuntimeError(
                f"an env worker died with status {worker.wait()}; env.workers=0 shows more"
            ) from None
        if isinstance(reply, str):
            raise RuntimeError(f"the env raised {reply}")
        return reply


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the env prints must not land among the replies
    requests = sys.stdin.buffer
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        copies = Copies(pickle.loads(pickle.load(requests)))
        with contextlib.closing(copies), replies:
            while True:
                method, slots, values = pickle.load(requests)
                reply: Any
                try:
                    if method == "reset":
                        random.seed(values[0])  # for envs that draw from the global generators
                        np.random.seed(values[0] % 2**32)
                        reply = copies.reset(slots, values)
                    else:
                        reply = list(zip(*copies.step(slots, values), strict=True))
                except Exception as error:
                    reply = f"{type(error).__name__}: {error}"
                pickle.dump(reply, replies)
                replies.flush()


if __name__ == "__main__":
    _serve()
