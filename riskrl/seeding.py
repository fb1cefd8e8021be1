"""Random streams that depend only on a run's seed and on their place in the run."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    SET_UP = 0
    TRAINING = 1
    SELECTION = 2
    EVALUATION = 3
    APPRAISAL = 4
    LOGGING = 5


@contextmanager
def seeded(seed: int, stream: Stream, index: int = 0) -> Iterator[None]:
    """Seed the global generators, which users' envs and networks draw from, and restore them after.

    Every update has its own `index`, so a checkpoint needs no random state, on any device.
    """
    words = np.random.SeedSequence([stream, index, seed]).generate_state(3).tolist()
    generators = [torch.default_generator]
    if torch.cuda.is_initialized():
        generators += torch.cuda.default_generators
    states = [generator.get_state() for generator in generators]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    for generator in generators:
        generator.manual_seed(words[0])
    random.seed(words[1])
    np.random.seed(words[2])
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def fresh_seed() -> int:
    """One draw from torch's generator, for a stream that later draws must not shift."""
    return int(torch.randint(2**62, (), device="cpu"))
