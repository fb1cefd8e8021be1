"""What policy-gradient learners report about a batch."""

from torch import Tensor, nn

from riskrl.policies.policy import Policy

_MOST_ACTIONS = 10


def policy_metrics(
    policy: Policy, actions: Tensor, entropy: Tensor, norm: Tensor
) -> dict[str, float]:
    metrics = {"policy/entropy": entropy.mean().item(), "policy/gradient_norm": norm.item()}
    return metrics | action_metrics(policy, actions)


def action_metrics(policy: Policy, actions: Tensor) -> dict[str, float]:
    """Each action's share or mean, if there are few."""
    if policy.head.size > _MOST_ACTIONS:
        return {}
    if actions.ndim == 1:
        actions = nn.functional.one_hot(actions, policy.head.size)
    return {f"action/{i}": x for i, x in enumerate(actions.float().mean(0).tolist())}
