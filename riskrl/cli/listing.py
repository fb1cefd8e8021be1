"""`riskrl list`: what there is to choose from, read off the configs and the classes."""

from rich import box
from rich.console import Console
from rich.table import Table

from riskrl.config import nodes, presets
from riskrl.policies.heads import HEADS
from riskrl.training.build import make_risk


def _first_line(documented: object) -> str:
    return (documented.__doc__ or "").strip().partition("\n")[0].replace("`", "")


def _table(group: str, *columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(f"{group}=", no_wrap=True)
    for column in columns:
        table.add_column(column, overflow="fold")
    return table


def _measures() -> Table:
    table = _table("risk", "keys", "properties", "what it is")
    for name in presets.names("risk"):
        if not presets.complete("risk", name):
            target = nodes.find(presets.preset("risk", name)["_target_"])
            wanted = " ".join(nodes.arguments(presets.preset("risk", name)))
            table.add_row(name, wanted, "", _first_line(target))
            continue
        risk = make_risk("risk", name)
        keys = nodes.arguments(nodes.describe(risk))
        shown = [f"{k}={v}" if isinstance(v, int | float) else k for k, v in keys.items()]
        properties = sorted(risk.axioms()) + ["shortfall"] * (risk.shortfall() is not None)
        table.add_row(name, " ".join(shown), ", ".join(properties), _first_line(risk))
    return table


def _classes(group: str) -> Table:
    table = _table(group, "what it is")
    for name in presets.names(group):
        if target := presets.preset(group, name).get("_target_"):
            table.add_row(name, _first_line(nodes.find(target)))
    return table


def fits() -> list[list[str]]:
    """What each learner takes, as rows under a heading. docs/learners.md shows the same."""
    rows = [["learner", "objective", "measures", "constraint", "needs"]]
    for name in presets.names("learner"):
        if target := presets.preset("learner", name).get("_target_"):
            kind = nodes.find(target)
            abilities = (
                " or ".join(kind.objectives),
                kind.measures,
                "yes" if kind.constrained else "no",
            )
            rows.append([name, *abilities, ", ".join(kind.needs) or "nothing"])
    return rows


def show() -> None:
    heads = _table("policy", "what it is")
    for name, head in HEADS.items():
        heads.add_row(name, _first_line(head))
    experiments = _table("experiment", "what it sets")
    for name in presets.names("experiment"):
        preset = presets.preset("experiment", name)
        pairs = [
            pair for choice in preset["defaults"] if choice != "_self_" for pair in choice.items()
        ]
        pairs += preset.get("hydra", {}).get("sweeper", {}).get("params", {}).items()
        experiments.add_row(name, " ".join(f"{k.rpartition('/')[2]}={v}" for k, v in pairs))
    heading, *rows = fits()
    matches = _table(*heading)
    for row in rows:
        matches.add_row(*row)
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    console.print(_measures(), _classes("env"), heads, _classes("learner"), matches, experiments)
    console.print(
        "Static and nested risk agree for the mean, and for entropic risk without a discount; "
        "then either objective will do. The action space decides the policy: softmax for Discrete "
        "and MultiDiscrete, gaussian for Box, dirichlet for shares."
    )
