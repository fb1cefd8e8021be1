"""A policy: observation and memory in, a distribution over actions out."""

from collections.abc import Callable, Sequence

import torch
from gymnasium.spaces import Space
from torch import Tensor, nn

from riskrl.data.spaces import categories
from riskrl.envs.signals import MAIN
from riskrl.policies.encoder import Encoder
from riskrl.policies.heads import HEADS, head_name
from riskrl.policies.offset import Offset

Body = Callable[[int], nn.Module]
_MOST_FEATURES = 10_000
TIME_FADE = 0.5  # the time's gain falls with this power of the episode's length
_RESOLUTION = 30  # the finest scale of the excess is the totals' spread over this


class Network(nn.Module):
    """A body and a linear layer that starts at zero, so that a new policy favours no action."""

    def __init__(self, body: Body, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = body(inputs).eval()
        hidden = self.body(torch.zeros(2, inputs))
        if not isinstance(hidden, Tensor) or hidden.ndim != 2 or len(hidden) != 2:
            raise ValueError("a body must map features [n, inputs] to one tensor [n, size]")
        self.weight = nn.Parameter(torch.zeros(outputs, hidden.shape[1]))
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, features: Tensor, first: int | None = None) -> Tensor:
        """[n, inputs] -> [outputs, n], or only the `first` rows of that."""
        bias, weight = (
            (self.bias[:first], self.weight[:first]) if first else (self.bias, self.weight)
        )
        return torch.addmm(bias, weight, self.body(features).T)

    def in_chunks(self, features: Tensor) -> Tensor:
        """The same, in pieces that fit a CPU's cache or a small GPU's memory."""
        chunks = features.split(2048 if features.is_cpu else 2**19)
        return torch.cat([self.forward(rows) for rows in chunks], 1)


class Policy(nn.Module):
    """Sees the observation, the time, the discounted costs so far, and the episode's context.

    A context holds a budget for each of the `signals`, and then the multipliers' `levels`.
    """

    cost_unit: Tensor  # the smallest distance from a budget that a learner wants resolved
    trend: Tensor  # the usual cost of a step

    def __init__(
        self,
        observations: Space,
        actions: Space,
        head: str,
        body: Body,
        signals: Sequence[str] = (MAIN,),
        levels: int = 1,
    ) -> None:
        super().__init__()
        self.signals, self.levels = tuple(signals), levels
        self.context_size, self._memory = len(signals) + levels, 1 + 2 * len(signals) + levels
        self.observation_space, self.action_space, self.body = observations, actions, body
        self.head_name = head_name(head, actions)
        kinds = categories(observations)
        # Waves of many numbers at once would only help the network to memorise.
        sharp = [i for i, count in enumerate(kinds) if count == 0] if kinds.count(0) <= 2 else []
        sharp += range(len(kinds), len(kinds) + self._memory - levels)
        self.encoder = Encoder(kinds + [0] * self._memory, sharp)
        if (size := kinds.count(0) + self.encoder.hot_size) > _MOST_FEATURES:
            raise ValueError(
                f"the observation has {size:,} features and the limit is {_MOST_FEATURES:,}; "
                "shrink it with an observation wrapper"
            )
        self.head = HEADS[self.head_name](actions)
        self.network = Network(body, self.encoder.size, self.head.size)
        self.offset = Offset()
        zeros = torch.zeros(len(signals), dtype=torch.float64).squeeze(0)
        self.register_buffer("cost_unit", zeros + torch.inf)
        self.register_buffer("trend", zeros)

    def inputs(self, obs: Tensor, time: Tensor, excess: Tensor, levels: Tensor) -> Tensor:
        """The observation, then the memory: [n] times, the [n, signals] costs so far less their
        budgets, and [n, levels]."""
        time = time.view(-1, 1)
        detrended = excess - self.trend * time
        memory = torch.cat([time, detrended, (excess / self.cost_unit).asinh(), levels], 1)
        return torch.cat([obs.float(), memory.float()], 1)

    @property
    def size(self) -> int:
        """The numbers that it holds for each step: features and outputs."""
        return self.encoder.size + self.head.size

    def observed_features(self) -> tuple[Tensor, Tensor]:
        """The indices of the features that are the observation's numbers, and its categories."""
        numbers, hot = len(self.encoder.numeric), self.encoder.hot_size
        return torch.arange(numbers - self._memory), numbers + torch.arange(hot)

    def fade_time(self, shortness: float) -> None:
        """On a long episode, the time and its waves would let a network memorise when the replayed
        disasters happened."""
        plain = shortness**TIME_FADE
        self.encoder.set_gates(slice(-self._memory, 1 - self._memory), plain, plain**2)

    def set_memory_gates(self, plain: float, waves: float) -> None:
        """Scale the features of the excesses and the levels, and their waves."""
        self.encoder.set_gates(slice(1 - self._memory, None), plain, waves)

    def fit_memory_scales(self, totals: Tensor, longest: Tensor, spread: Tensor) -> None:
        """From [signals, episodes] totals, and their [signals] spreads."""
        first, spread = self.cost_unit.isinf(), spread.view_as(self.trend)
        pace = torch.full_like(self.trend, 0.1).masked_fill(first, 1)
        self.trend.lerp_(totals.median(-1).values.view_as(pace) / longest, pace)
        self.cost_unit.copy_((spread / _RESOLUTION).where(first & (spread > 0), self.cost_unit))

    def forget_memory_scales(self) -> None:
        self.encoder.moments[:, 1 - self._memory :] = 0

    def weights(self) -> dict[str, Tensor]:
        """A copy of the `state_dict` on the CPU."""
        return {name: value.cpu().clone() for name, value in self.state_dict().items()}

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's outputs."""
        # A module's call costs as much as a small operation, and this runs at every step.
        return self.network.forward(self.encoder.forward(inputs))
