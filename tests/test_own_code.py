"""A user's measure, env and network, each in a file of its own, work wherever a built-in does."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import riskrl
from riskrl.sweeps import frontier
from tests.toys import mean_deviation

FILES = {
    "my_risk.py": """
class Deviation:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, costs, weights):
        mean = (weights * costs).sum(-1, keepdim=True)
        return (weights * (costs + self.weight * (costs - mean).abs())).sum(-1)
""",
    "my_env.py": """
import gymnasium, riskrl, torch

class Gamble(riskrl.FiniteEnv):
    "Twice over: pay 1 for sure, or toss a coin for 0 or 1.6."
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    horizon, cost_range = 2, (0, 1.6)

    def starts(self):
        return torch.ones(1).double(), torch.zeros(1, 1).double()

    def outcomes(self, state, action):
        cost = torch.where(action[:, None] == 0, 1, state.new_tensor([0, 1.6]))
        return riskrl.Outcomes(torch.full_like(cost, 0.5), 0 * cost[..., None], cost)
""",
    "my_net.py": """
import torch

class Narrow(torch.nn.Sequential):
    def __init__(self, inputs, size):
        super().__init__(torch.nn.Linear(inputs, size), torch.nn.Tanh())
""",
    "conf/risk/mine.yaml": "{_target_: my_risk.Deviation, weight: 0.5}",
    "conf/env/gamble.yaml": "{_target_: my_env.Gamble}",
    "conf/policy/narrow.yaml": "{body: {_target_: my_net.Narrow, size: 12}}",
}
OWN = ["--config-dir", "conf", "env=gamble", "policy=narrow"]


@pytest.fixture(autouse=True)
def files():
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    yield
    for name in ("my_risk", "my_env", "my_net"):
        sys.modules.pop(name, None)


# A toss has the mean 0.8 and the mean deviation 0.8; two have 1.6 and 0.8.
@pytest.mark.parametrize(
    ("keys", "risk"),
    [
        (["risk=mine", "risk.weight=0.1"], 1.68),
        (["risk=mine", "objective=nested", "steps=2e5"], 2),
        (["risk=mine", "risk.weight=0.1", "objective=nested", "learner=rodi", "steps=2000"], 1.76),
        (["risk=mean", "constraint=mine", "constraint.limit=3"], 1.6),
    ],
)
def test_they_train_resume_evaluate_report_and_export(run, keys, risk):
    run("train", *OWN, "steps=30000", "eval_episodes=500", *keys, "out=run")
    agent = riskrl.load("run")
    assert agent.result["risk"] == pytest.approx(risk, abs=1e-6)
    assert type(agent.policy.network.body).__name__ == "Narrow"
    run("resume", "run", f"steps={agent.result['env_steps'] + 100}")
    report = json.loads(run("evaluate", "run", "--json"))
    assert report["guaranteed"] and report["interval"][0] < report["risk"] < report["interval"][1]
    run("report", "run")
    run("export", "run", "agent.pt2")
    assert Path("run/report.html").exists() and Path("agent.pt2").exists()


def test_they_are_solved_and_bounded(run):
    solved = run("solve", *OWN, "risk=mine", "risk.weight=0.1", "objective=nested", "--json")
    assert json.loads(solved)["optimum"] == pytest.approx(1.76)
    Path("costs.csv").write_text("cost\n" + "0\n1.6\n" * 200)
    keys = ["risk=mine", "outcomes=costs", "support=[0,2]", "--json"]
    found = json.loads(run("estimate", "costs.csv", *OWN[:2], *keys))
    assert found["guaranteed"] and found["risk"] == pytest.approx(1.2)


def test_loading_imports_the_network_and_nothing_else(run):
    run("train", *OWN, "risk=mine", "steps=500", "eval_episodes=20", "out=run")
    code = "import riskrl, sys; riskrl.load('run'); print([x for x in sys.modules if 'my_' in x])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.strip() == "['my_net']"


def test_two_settings_of_a_measure_get_a_column_each_in_a_sweep():
    keys = ["risk=mine", "risk.weight=0.1,1", "steps=30000", "eval_episodes=500", "out=s"]
    subprocess.run([sys.executable, "-m", "riskrl", "sweep", *OWN, *keys], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        found = frontier.gather(Path("s"))
    table = [[g["under"][m][0] for m in found["measures"]] for g in found["groups"]]
    assert table == [pytest.approx([1.68, 2.4]), pytest.approx([2, 2])]
    assert [group["beaten_by"] for group in found["groups"]] == [None, None]


def test_measures_that_print_alike_get_a_row_each_in_an_evaluation():
    riskrl.train("three_assets", "mean", steps=500, eval_episodes=200, out="run")
    measures = [lambda z, p, w=w: mean_deviation(z, p, w) for w in (0, 1)]
    rows = riskrl.evaluate("run", measures=[*measures, partial(mean_deviation, weight=1)])
    mean, *own = (row["risk"] for row in rows["measures"])
    assert mean == pytest.approx(own[0]) and own[0] < own[1] == own[2]
    assert rows["measures"][-1]["measure"] == "mean_deviation(weight=1)"
