"""What policy-gradient learners report about a batch."""

from torch import Tensor, nn

from riskrl.policies.policy import Policy
from riskrl.rollout import Steps

_MOST_ACTIONS = 10


def policy_metrics(policy: Policy, steps: Steps, entropy: Tensor, norm: Tensor) -> dict[str, float]:
    """The entropy, the gradient's norm, and each action's share or mean if there are few."""
    metrics = {"policy/entropy": entropy.mean().item(), "policy/gradient_norm": norm.item()}
    if policy.head.size <= _MOST_ACTIONS:
        actions = policy.head.action(steps.sample)
        if actions.ndim == 1:
            actions = nn.functional.one_hot(actions, policy.head.size)
        metrics |= {f"action/{i}": x for i, x in enumerate(actions.float().mean(0).tolist())}
    return metrics
