"""The actions that a log supports. A critic's guesses about others cannot be checked."""

import math
from collections.abc import Callable

from gymnasium import spaces
from torch import Tensor, nn

from riskrl.learners.optim import MakeStepper
from riskrl.policies.encoder import Encoder
from riskrl.policies.policy import Network, Policy

_LEAST_ODDS = 0.02  # of a discrete action, against the logging policy's likeliest
_MOST_DEVIATIONS = 2.0  # of any other, from the logging policy's mean
_LEAST_LOG_STD = -4.0  # relative to the deviation over all states


class Support(nn.Module):
    """A model of the logging policy, as in batch-constrained Q-learning: its chances
    of discrete actions, and else each number's mean and deviation."""

    def __init__(self, policy: Policy, stepper: MakeStepper) -> None:
        super().__init__()
        self.listed, size = isinstance(policy.action_space, spaces.Discrete), policy.head.size
        numbers = math.prod(policy.action_space.shape or ())
        self.encoder = Encoder([0] * numbers, [])
        self.network = Network(
            policy.body, policy.encoder.size, size if self.listed else 2 * numbers
        )
        self.to(policy.cost_unit.device)
        self.optimizer = stepper(self.network.parameters())

    def learn(self, features: Tensor, actions: Tensor, rate: float) -> None:
        """One step of maximum likelihood."""
        outputs = self.network(features)
        if self.listed:
            loss = nn.functional.cross_entropy(outputs.T, actions)
        else:
            self.encoder.fit(actions.float(), settled=True)
            scores, log_std = self._scores(outputs, actions.unsqueeze(0))
            loss = (scores.square() / 2 + log_std).mean()
        self.optimizer.step(loss, rate)

    def restricted(
        self, features: Tensor, q_values: Callable[[Tensor], Tensor], actions: Tensor
    ) -> Tensor:
        """The [m, n] values of [m, n, ...] actions, with each unsupported one made worse than all
        others in its state, and the more so the further out it lies."""
        outputs, values = self.network(features), q_values(actions)
        if self.listed:
            outside = (outputs.amax(0) - outputs).gather(0, actions) + math.log(_LEAST_ODDS)
        else:
            outside = self._scores(outputs, actions)[0].abs().amax(-1) - _MOST_DEVIATIONS
        inside = outside <= 0
        worst = values.masked_fill(~inside, -math.inf).amax(0).nan_to_num(neginf=0)
        usual = (values - values.mean(0)).abs().mean().clamp(min=1e-100)
        furthest = outside >= outside.amax(0)
        return values.where(inside, worst + usual * (1 + furthest))

    def _scores(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """[m, n, numbers] standard scores, and the [n, numbers] log deviations behind them."""
        mean, log_std = outputs.T.chunk(2, 1)
        log_std = nn.functional.softplus(log_std - _LEAST_LOG_STD) + _LEAST_LOG_STD
        encoded = self.encoder(actions.flatten(0, 1).float()).unflatten(0, actions.shape[:2])
        return (encoded - mean) * (-log_std).exp(), log_std
