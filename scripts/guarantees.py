"""Measure the bounds, the bandits and the tabular learners, and redraw their pictures in docs/.

python scripts/guarantees.py [coverage premises widths bandits tabular]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy import signal, stats

import riskrl
from riskrl import CVaR, Entropic, confidence_interval
from riskrl.config import presets
from riskrl.evaluation.bounds import diagnostics
from riskrl.evaluation.bounds.estimates import approximate
from riskrl.report.canvas import canvas, png
from riskrl.report.plots import column

DOCS, RNG = Path(__file__).parent.parent / "docs", np.random.default_rng(0)
LEVELS = (np.arange(2_000_000) + 0.5) / 2_000_000
BOUNDED = {
    "smooth": stats.beta(5, 2).ppf,
    "skewed": lambda level: level**8,
    "atomic": lambda level: np.array([0, 0.8, 1])[np.searchsorted([0.5, 0.94], level)],
}
UNBOUNDED = {"normal": stats.norm.ppf, "lognormal": stats.lognorm(1).ppf}


def covered(risk, quantile, count, trials, **options):
    grid = quantile(LEVELS)
    truth = risk(grid).item()
    found = [confidence_interval(risk, RNG.choice(grid, count), **options) for _ in range(trials)]
    return f"{100 * np.mean([low - 1e-9 <= truth <= high + 1e-9 for low, high in found]):.1f}%"


def coverage():
    for risk in (CVaR(0.05), Entropic(5), riskrl.MeanSemideviation(), riskrl.MeanStd()):
        cells = [covered(risk, law, 200, 300, support=(0, 1)) for law in BOUNDED.values()]
        print(f"| guaranteed | {risk} | 200 | {' | '.join(cells)} |", flush=True)
    for risk in (CVaR(0.05), riskrl.Mean(), riskrl.MeanSemideviation()):
        for count, trials in ((600, 1000), (2000, 1000), (20_000, 1000), (200_000, 300)):
            cells = [
                covered(risk, x, count, trials, method="approximate") for x in UNBOUNDED.values()
            ]
            print(f"| approximate | {risk} | {count:,} | {' | '.join(cells)} |", flush=True)


def garch(shape):
    variance, shocks = np.ones(shape[0]), RNG.normal(size=(shape[1] + 500, shape[0]))
    for row in shocks:
        row *= np.sqrt(variance)
        variance = 0.02 + 0.08 * row**2 + 0.9 * variance
    return shocks[500:].T


def filtered(taps, feedback):
    def draw(shape):
        shocks = RNG.normal(size=(shape[0], shape[1] + 1000))
        return signal.lfilter(taps, feedback, shocks)[:, 1000:]

    return draw


def premises(trials=200):
    """As `riskrl estimate` treats a file's rows. GARCH's truth is from 20 million more."""
    risk, diagnostics._PERMUTATIONS = CVaR(0.05), 30  # the rest only confirm a close call
    cases = {
        "independent normal": (5000, RNG.standard_normal, 2.0627),
        "independent lognormal": (5000, lambda shape: RNG.lognormal(size=shape), 8.5572),
        "GARCH(0.08, 0.9)": (5000, garch, risk(garch((4000, 5000)).ravel()).item()),
        "overlapping 10-day sums": (5000, filtered(np.ones(10), 1), 2.0627 * 10**0.5),
        "AR(0.99)": (5000, filtered([1], [1, -0.99]), 2.0627 / (1 - 0.99**2) ** 0.5),
    }
    for a in (1.1, 1.5, 2, 3):
        truth = a / (a - 1) * 20 ** (1 / a)
        cases[f"Pareto({a})"] = 20_000, lambda shape, a=a: 1 + RNG.pareto(a, shape), truth
    print("| Rows | Number | Covered | Called dependent | No upper end |")
    for name, (count, draw, truth) in cases.items():
        found = []
        for rows in draw((trials, count)):
            dependent = diagnostics.shows_dependence(rows)
            low, high = approximate(risk, torch.tensor(rows), 0.95, dependent)[1]
            found.append([low <= truth <= high, dependent, np.isinf(high)])
        shares = " | ".join(f"{100 * share:.1f}%" for share in np.mean(found, 0))
        print(f"| {name} | {count:,} | {shares} |", flush=True)


def widths():
    figure, panels = canvas("Width of the 95% interval on Beta(2, 5) costs", 2)
    counts = [100, 300, 1000, 3000, 10_000, 30_000]
    for axes, risk in zip(panels, (CVaR(0.05), Entropic(5)), strict=True):
        for i, method in enumerate(
            ("glc", "llc", "dkw", "band", "betting")[: 4 + (risk.deciding_tail == 1)]
        ):
            mean = [
                np.mean(
                    [
                        np.ptp(confidence_interval(risk, RNG.beta(2, 5, n), 0.95, (0, 1), method))
                        for _ in range(30)
                    ]
                )
                for n in counts
            ]
            axes.loglog(
                counts,
                mean,
                "o-",
                color=f"C{i}",
                markersize=3,
                label=method * (risk.deciding_tail == 1),
            )
            print(f"{risk} {method}: {mean[2]:.4f} at n = 1,000")
        axes.set(title=str(risk), xlabel="sample size", ylabel="width")
    (DOCS / "intervals.png").write_bytes(png(figure, 5))
    for risk in (CVaR(0.05), Entropic(5), riskrl.MeanSemideviation(), riskrl.MeanStd()):
        costs, start = RNG.beta(2, 5, 10**6), time.perf_counter()
        confidence_interval(risk, costs, support=(0, 1))
        print(f"{risk}: {time.perf_counter() - start:.2f} s for a million samples")


def regrets(picture, title, env, risk, learners):
    figure, (axes,) = canvas(title)
    for name, settings in learners.items():
        with tempfile.TemporaryDirectory() as out:
            learner = presets.preset("learner", name) | settings | {"replicas": 20}
            result = riskrl.train(env, risk, learner=learner, out=out, quiet=True).result
            curves = json.loads(Path(out, "curves.json").read_text())
        steps, mean, spread = (
            column(curves, k) for k in ("env_steps", "regret/mean", "regret/deviation")
        )
        axes.plot(steps, mean, label=name)
        axes.fill_between(steps, mean - spread, mean + spread, alpha=0.2)
        cells = f"{mean[-1]:.0f} ± {spread[-1] / 20**0.5:.0f} | {result['seconds']:.0f}"
        print(f"| {env} {name} {settings or ''} | {cells} |", flush=True)
    axes.set(xlabel="env steps", ylabel="regret: mean and deviation of 20 replicas")
    if picture:
        (DOCS / picture).write_bytes(png(figure))


def bandits():
    rules = {name: {} for name in ("glc_ucb", "llc_ucb", "confidence_band", "thompson")}
    regrets("bandits.png", "beta_arms, CVaR at tail 0.25", "beta_arms", CVaR(0.25), rules)


def tabular():
    names = ("rsvi", "rsvi2", "rodi_rep", "rodi_model_free", "rodi")
    rules = {name: {"scale": 0.1} for name in names} | {"posterior_sampling": {}}
    regrets("tabular.png", "rapids, entropic risk 0.7, scale 0.1", "rapids", Entropic(0.7), rules)
    regrets(None, "", "rapids", Entropic(0.7), {name: {} for name in names})


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = {part.__name__: part for part in (coverage, premises, widths, bandits, tabular)}
    for name in sys.argv[1:] or parts:
        parts[name]()
