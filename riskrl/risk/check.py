"""`check_risk`: test a measure's axioms and gradients on random distributions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from riskrl.risk.base import AXIOMS, Measure, Risk, as_risk
from riskrl.risk.influence import gradients

_TRIALS = 256


@dataclass(frozen=True)
class RiskReport:
    """For each axiom, a counter-example, or None if none was found."""

    name: str
    counter_examples: dict[str, str | None]

    @property
    def axioms(self) -> set[str]:
        return {axiom for axiom, example in self.counter_examples.items() if example is None}

    def __repr__(self) -> str:
        lines = [f"{self.name}: gradients agree with finite differences"]
        for axiom, example in self.counter_examples.items():
            lines.append(f"  {axiom}: " + (f"no. {example}" if example else "yes"))
        return "\n".join(lines)


def check_risk(measure: Measure) -> RiskReport:
    """Report which axioms hold. Raise ValueError if a declared one fails or a gradient is wrong."""
    risk = as_risk(measure)
    costs, others, weights, cost_move, weight_move = _trials()
    _check_values(risk, costs, weights)
    _check_gradients(risk, costs, weights, cost_move, weight_move)
    examples = _counter_examples(risk, costs, others, weights)
    for axiom in AXIOMS:
        if getattr(risk, axiom) and examples[axiom]:
            raise ValueError(f"{risk} declares {axiom}, but is not: {examples[axiom]}")
    return RiskReport(str(risk), examples)


def axioms_of(risk: Risk) -> set[str]:
    """A function that declares nothing is taken at what `check_risk` finds."""
    return risk.axioms() or RiskReport("", _counter_examples(risk, *_trials()[:3])).axioms


def require_nestable(risk: Risk) -> None:
    if missing := {"monotone", "cash_additive"} - axioms_of(risk):
        raise ValueError(
            f"nested risk needs a monotone, cash-additive measure, and {risk} is not "
            f"{' or '.join(sorted(missing)).replace('_', '-')}; use objective=static, or a "
            "measure such as cvar, mean_semideviation or entropic"
        )


def _trials() -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Two sets of costs, their weights, and a direction to move each in."""
    generator = torch.Generator("cpu").manual_seed(0)
    draws = torch.randn(5, _TRIALS, 4, generator=generator, dtype=torch.float64, device="cpu")
    size = torch.logspace(-1, 1.5, _TRIALS, dtype=torch.float64, device="cpu").unsqueeze(-1)
    weights = (2 * draws[2]).softmax(-1)
    return size * draws[0], size * draws[1], weights, size * draws[3], weights * draws[4]


def _show(values: Tensor) -> str:
    return "[" + ", ".join(f"{value:.4g}" for value in values.tolist()) + "]"


def _first(excess: Tensor, scale: Tensor, tolerance: float = 1e-6) -> int | None:
    """The first trial whose excess is more than rounding."""
    failed = (~(excess <= tolerance * (1 + scale.abs()))).nonzero()
    return int(failed[0]) if len(failed) else None


def _check_values(risk: Risk, costs: Tensor, weights: Tensor) -> None:
    value = risk(costs, weights)
    split = torch.cat([weights[:, :1] / 2, weights[:, 1:], weights[:, :1] / 2], -1)
    variants = {
        "is not finite": value,
        "mixes the rows of a batch": torch.cat([risk(costs[:1], weights[:1]), value[1:]]),
        "depends on the order of the outcomes": risk(costs.flip(-1), weights.flip(-1)),
        "changes when an outcome is split in two, so it misuses the weights": risk(
            torch.cat([costs, costs[:, :1]], -1), split
        ),
    }
    for fault, other in variants.items():
        if (i := _first((other - value).abs(), value)) is not None:
            raise ValueError(
                f"{risk} {fault}: costs {_show(costs[i])}, weights {_show(weights[i])}"
            )


def _check_gradients(
    risk: Risk, costs: Tensor, weights: Tensor, cost_move: Tensor, weight_move: Tensor
) -> None:
    by_cost, by_weight = gradients(risk, costs, weights)
    step, value = 1e-5, risk(costs, weights)
    for name, slope, dc, dw in [
        ("costs", (by_cost * cost_move).sum(-1), step * cost_move, 0 * weights),
        ("weights", (by_weight * weight_move).sum(-1), 0 * costs, step * weight_move),
    ]:
        ahead = (risk(costs + dc, weights + dw) - value) / step
        behind = (value - risk(costs - dc, weights - dw)) / step
        # At a kink, any slope between the two one-sided differences is right.
        miss = (slope - (ahead + behind) / 2).abs() - (ahead - behind).abs() / 2
        if (i := _first(miss, slope.abs() + 1e-3 * value.abs(), 1e-3)) is not None:
            raise ValueError(
                f"the gradient of {risk} in the {name} is {slope[i]:.5g} where finite differences "
                f"give {ahead[i]:.5g}: costs {_show(costs[i])}, weights {_show(weights[i])}"
            )


def _counter_examples(
    risk: Risk, costs: Tensor, others: Tensor, weights: Tensor
) -> dict[str, str | None]:
    value, cash = risk(costs, weights), others[:, :1]
    chord = (value + risk(others, weights)) / 2
    trials = {
        "monotone": (costs + others.relu(), "at least", value),
        "cash_additive": (costs + cash, "exactly", value + cash.squeeze(-1)),
        "convex": ((costs + others) / 2, "at most", chord),
    }
    examples: dict[str, str | None] = dict.fromkeys(trials)
    for axiom, (moved, relation, bound) in trials.items():
        got = risk(moved, weights)
        excess = {"at least": bound - got, "exactly": (got - bound).abs(), "at most": got - bound}
        if (i := _first(excess[relation], bound)) is not None:
            source = _show(costs[i]) + (f" and {_show(others[i])}" if axiom == "convex" else "")
            examples[axiom] = (
                f"With weights {_show(weights[i])}, going from costs {source} to {_show(moved[i])} "
                f"gives {got[i]:.5g}, which should be {relation} {bound[i]:.5g}"
            )
    return examples
