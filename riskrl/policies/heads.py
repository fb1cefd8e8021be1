"""Heads: a network's outputs as a distribution over actions.

A head draws a `sample` in the coordinates where its density is exact, and `action` maps that to
the env's space. The map does not depend on the network, so the score function needs no Jacobian.
Outputs are [size, n], the batch last: CPU reductions over a short last axis are slow.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from riskrl.checks import unknown
from riskrl.data.spaces import Simplex, categories


class Head(nn.Module, ABC):
    size: int
    entropy_weight = 0.2  # a continuous head has no largest entropy, so a bonus must be gentle
    enough_entropy = math.inf  # beyond this, more earns no bonus
    trust = 1.0  # a factor on how far one update may change the density
    continuous = True
    reach = 3.0  # beyond this size, outputs hardly change the greedy action

    @staticmethod
    @abstractmethod
    def fits(space: spaces.Space) -> bool:
        """Whether all of this head's actions lie in the space."""

    @abstractmethod
    def sample(self, outputs: Tensor) -> Tensor:
        """[size, n] -> [n, k] random samples."""

    @abstractmethod
    def greedy(self, outputs: Tensor) -> Tensor:
        """[size, n] -> [n, k] samples with the exploration taken out."""

    @abstractmethod
    def log_prob_and_entropy(self, outputs: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        """The [n] log-densities of the samples, and the [n] entropies."""

    @abstractmethod
    def action(self, sample: Tensor) -> Tensor:
        """Samples as `Env.step` takes them."""


class Softmax(Head):
    """Independent choices, one for Discrete and several for MultiDiscrete."""

    entropy_weight, continuous = 1.0, False

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()
        self.counts, self.single = categories(space), isinstance(space, spaces.Discrete)
        self.size = sum(self.counts)

    @staticmethod
    def fits(space: spaces.Space) -> bool:
        return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)

    def sample(self, outputs: Tensor) -> Tensor:
        picks = []
        for logits in self._choices(outputs):
            below = logits.softmax(0)[:-1].cumsum(0)
            picks.append((below <= torch.rand(logits.shape[1], device=logits.device)).sum(0))
        return torch.stack(picks, 1)

    def greedy(self, outputs: Tensor) -> Tensor:
        return torch.stack([logits.max(0).indices for logits in self._choices(outputs)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        logs = [logits.log_softmax(0) for logits in self._choices(outputs)]
        chosen = [log.gather(0, pick[None])[0] for log, pick in zip(logs, sample.T, strict=True)]
        entropies = [-(log.exp() * log).sum(0) for log in logs]
        return sum(chosen[1:], chosen[0]), sum(entropies[1:], entropies[0])

    def action(self, sample: Tensor) -> Tensor:
        return sample[:, 0] if self.single else sample

    def _choices(self, outputs: Tensor) -> Sequence[Tensor]:
        return [outputs] if self.single else outputs.split(self.counts)


class Dirichlet(Head):
    """Shares that sum to 1. A sample is their logarithm in float64, which cannot underflow.

    Clamping a share that rounds to 0, as torch's own sampler does, would bias the gradient.
    """

    entropy_weight = 0.05
    trust = 5.0  # a concentrated density changes much on the way to a corner
    _LOG_RANGE = math.log(1e4)  # concentrations stay within [1e-4, 1e4]
    _LOG_START = 2.0  # wilder draws land near corners, and hide the gain from a split

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.size = space.shape[0]

    @staticmethod
    def fits(space: spaces.Space) -> bool:
        if not isinstance(space, spaces.Box) or len(space.shape) != 1 or space.shape[0] < 2:
            return False
        return space.low.dtype.kind == "f" and space.low.max() <= 0 and space.high.min() >= 1

    def concentration(self, outputs: Tensor) -> Tensor:
        logs = outputs.T.double() + self._LOG_START
        return (self._LOG_RANGE * (logs / self._LOG_RANGE).tanh()).exp()

    def sample(self, outputs: Tensor) -> Tensor:
        # Gamma(a) is Gamma(a + 1) times U ** (1 / a), and that product has an exact logarithm.
        alpha = self.concentration(outputs)
        gamma = torch.distributions.Gamma(alpha + 1, torch.ones_like(alpha), validate_args=False)
        boosted = gamma.sample()
        return (boosted.log() + (-torch.rand_like(alpha)).log1p() / alpha).log_softmax(-1)

    def greedy(self, outputs: Tensor) -> Tensor:
        return self.concentration(outputs).log().log_softmax(-1)

    def log_prob_and_entropy(self, outputs: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        alpha = self.concentration(outputs)
        total = alpha.sum(-1)
        log_prob = ((alpha - 1) * sample - alpha.lgamma()).sum(-1) + total.lgamma()
        # The spread stands in for the entropy, a bonus on which would hold shares off 0.
        return log_prob, (-(total + 1).log() / 2).float()

    def action(self, sample: Tensor) -> Tensor:
        return sample.exp().float()


class Gaussian(Head):
    """A normal sample, squashed by tanh between two bounds and by softplus beside one.

    One that `clips` is cut off at two bounds instead, so that it reaches them exactly.
    """

    FIRST_LOG_STD = -0.5
    clips: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.size, self.bounded = space.low.size, space.is_bounded()
        self.log_std = nn.Parameter(torch.full((self.size,), self.FIRST_LOG_STD))
        for name, given in (("low", space.low), ("high", space.high)):
            bound = torch.tensor(given.astype(np.float64).flatten())
            # Some envs spell "no bound" as the largest number of their type.
            huge = 1e30 if space.dtype.kind == "f" else 2**31 - 2
            bound = torch.where(bound.abs() > huge, bound * torch.inf, bound).float()
            self.bounded &= bool(bound.isfinite().all())
            self.register_buffer(name, bound, persistent=False)
        self.register_buffer("clips", torch.tensor(False))
        self.register_load_state_dict_post_hook(Gaussian._read_clips)
        self._read_clips()
        if self.bounded:  # a wide normal, once squashed, only jumps between the bounds
            self.enough_entropy = self.size * (
                math.log(2 * math.pi * math.e) / 2 + self.FIRST_LOG_STD
            )

    @staticmethod
    def fits(space: spaces.Space) -> bool:
        return isinstance(space, spaces.Box) and not isinstance(space, Simplex)

    def clip_actions(self) -> None:
        self.clips.fill_(self.bounded)
        self._read_clips()

    def _read_clips(self, *_: object) -> None:
        """Into plain attributes: reading a tensor at each step would wait for a GPU."""
        self._clipping = bool(self.clips)
        self.reach = 1.0 if self._clipping else 2.0 if self.bounded else math.inf

    def sample(self, outputs: Tensor) -> Tensor:
        return outputs.T + self.log_std.exp() * torch.randn_like(outputs).T

    def greedy(self, outputs: Tensor) -> Tensor:
        return outputs.T

    def log_prob_and_entropy(self, outputs: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
        standard = (sample.T - outputs) * (-self.log_std).exp().unsqueeze(-1)
        constant = self.log_std.sum() + self.size * math.log(2 * math.pi) / 2
        log_prob = -standard.square().sum(0) / 2 - constant
        return log_prob, (constant + self.size / 2).expand_as(log_prob)

    def action(self, sample: Tensor) -> Tensor:
        if self._clipping:
            return self.low.lerp(self.high, (sample / 2 + 0.5).clamp(0, 1))
        if self.bounded:
            return self.low.lerp(self.high, (2 * sample).sigmoid())
        has_low, has_high = self.low.isfinite(), self.high.isfinite()
        low, high = self.low.nan_to_num(neginf=0), self.high.nan_to_num(posinf=0)
        beside = low + high + (has_low.float() - has_high.float()) * nn.functional.softplus(sample)
        between = low.lerp(high, (2 * sample).sigmoid())
        return between.where(has_low & has_high, beside.where(has_low | has_high, sample))


HEADS: dict[str, type[Head]] = {"softmax": Softmax, "gaussian": Gaussian, "dirichlet": Dirichlet}


def head_name(wanted: str, space: spaces.Space) -> str:
    """`wanted` if it fits the space; for "auto", the first head that does."""
    if wanted != "auto" and wanted not in HEADS:
        raise unknown("policy", wanted, HEADS)
    fitting = [name for name, head in HEADS.items() if head.fits(space)]
    if not fitting:
        raise ValueError(
            f"the action space {space} is not supported: wrap the env so that it uses "
            "Discrete, MultiDiscrete or Box"
        )
    if wanted not in ("auto", *fitting):
        raise ValueError(
            f"policy={wanted} does not fit the action space {space}; use policy={fitting[0]}"
        )
    return fitting[0] if wanted == "auto" else wanted
