"""`riskrl evaluate` and `riskrl estimate`."""

import json
from pathlib import Path

import pytest
import torch

import riskrl
from riskrl.evaluation.bounds.estimates import difference


def test_evaluate_agrees_with_the_exact_law_also_in_a_changed_env(run):
    agent = riskrl.train(
        "betting", riskrl.CVaR(0.5), steps=30_000, eval_episodes=20_000, out="a", quiet=True
    )
    for win, keys in ((0.8, []), (0.6, ["env.win=0.6"])):
        report = json.loads(run("evaluate", "--json", "a", "risk.tail=0.3", "against=a", *keys))
        law = riskrl.cost_distribution(riskrl.Betting(win=win), agent)
        low, high = report["interval"]
        assert report["guaranteed"] and low <= riskrl.CVaR(0.3)(law.costs, law.weights) <= high
        rivals = {row["name"]: row for row in report["baselines"]}
        assert rivals["run a"]["interval"] == [0, 0] and rivals["doing nothing"]["risk"] == 0
        law = riskrl.cost_distribution(riskrl.Betting(win=win), "random")
        assert rivals["random"]["mean"] == pytest.approx((law.costs @ law.weights).item(), rel=0.1)
    assert "Entropic" in run("evaluate", "a", "risk=entropic", "eval_episodes=1e3")
    assert "Wang" in run("evaluate", "a", "measures=wang", "eval_episodes=100")
    for key, cause in [("env.wim=1", "Did you mean win"), ("episodes=3", "eval_episodes")]:
        with pytest.raises(SystemExit, match=cause):
            run("evaluate", "a", key)


def test_pairing_resolves_a_difference_far_below_the_noise():
    costs = torch.randn(5000).double()
    low, high = difference(riskrl.CVaR(0.1), 1.001 * costs, costs).interval()
    assert 0 < low < 0.001755 < high < 0.002


@pytest.mark.parametrize(
    "text",
    [
        "gain\n-10\n1.5\n2\n3\n4\n",
        "-10\n1.5\n2\n3\n4",
        "Gain\n-10\n1,5\n2\n3\n4\n",
        "Results 2024\n\nday;gain\n2024-01-01;\u221210,0\n2024-01-02;1,5\n;\n2024-01-03;2\n"
        "2024-01-04;3\n2024-01-05;4\n",
        ",gain\n0,($10.00)\n1,$1.50\n2,$2\n3,$3\n4,$4\n",
    ],
)
def test_estimate_reads_rewards_as_people_save_them(run, text):
    Path("x.csv").write_text(text, "utf-8")
    found = json.loads(run("estimate", "x.csv", "outcomes=rewards", "risk.tail=0.2", "--json"))
    assert (found["risk"], found["mean"], found["count"]) == (10, pytest.approx(-0.1), 5)
    assert found["thin"] and not found["guaranteed"]


def test_a_support_gives_a_guarantee_in_the_users_own_sign(run):
    Path("x.csv").write_text("a,b\n" + "1,0\n1,1\n" * 50)
    keys = ["column=B", "outcomes=rewards", "support=[0,2]", "risk=mean", "--json"]
    found = json.loads(run("estimate", "x.csv", *keys))
    bounds = riskrl.confidence_interval(riskrl.Mean(), [0, -1] * 50, support=(-2, 0))
    assert found["guaranteed"] and found["interval"] == list(bounds)


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("x\n1\n2", [], "outcomes=costs or outcomes=rewards"),
        ("x\n1\n\noops\n2", ["outcomes=costs"], "row 4: 'oops'"),
        ("x\n1\nNaN\n2", ["outcomes=costs"], "row 3 has no outcome"),
        ("x\noops\n1\n2", ["outcomes=costs"], "row 2: 'oops'"),
        ("day;x\na;1 or so\nb;2\nc;3", ["outcomes=costs"], "row 2"),
        ("x\n1\n2 5\n3", ["outcomes=costs"], "row 3"),
        ("x\n1\ninf\n2", ["outcomes=costs"], "row 3"),
        ("x,y\n1,2\n3,4", ["outcomes=costs"], "column=NAME: x, y"),
        ("x,y\na,2\nb,4\nTotal,6", ["outcomes=costs"], "row 4 sums up"),
        ("", ["outcomes=costs"], "no text"),
    ],
)
def test_estimate_names_what_is_wrong(run, text, keys, cause):
    Path("x.csv").write_text(text)
    with pytest.raises(SystemExit, match=cause):
        run("estimate", "x.csv", *keys)


def test_rows_that_depend_on_each_other_get_no_guarantee(run):
    Path("x.csv").write_text("x\n" + ("0\n" * 30 + "1\n" * 30) * 5)
    found = json.loads(run("estimate", "x.csv", "outcomes=costs", "support=[0,1]", "--json"))
    assert found["dependent"] and not found["guaranteed"]
