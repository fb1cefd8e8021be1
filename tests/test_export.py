import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import riskrl
from tests.toys import Strict

PLAYER = """
import json, sys, torch
sys.modules["riskrl"] = None
found = {}
for name, steps in json.load(open("steps.json")).items():
    policy, memory = torch.export.load(name + ".pt2").module(), torch.zeros(1, 4).double()
    found[name] = []
    for observation, reward in steps:
        seen, reward = torch.tensor([observation]), torch.tensor([reward]).double()
        action, memory = policy(seen, reward, memory)
        found[name].append(action[0].tolist())
print(json.dumps(found))
"""


def shifted():
    return Strict(spaces.Discrete(4, start=2), spaces.Discrete(3, start=-1))


@pytest.mark.parametrize(
    "actions", [spaces.Box(3, 9, (1,), np.uint16), spaces.Box(0, np.inf, (1,), np.int64)]
)
def test_whole_actions_and_a_large_start_are_exported(actions):
    env = Strict(spaces.Discrete(5, start=20240101), actions)
    agent = riskrl.train(env, "mean", steps=300, eval_episodes=10, out="run", quiet=True)
    riskrl.export("run", "a.pt2")
    zeros = torch.zeros(1, 4).double()
    action, _ = torch.export.load("a.pt2").module()(zeros[:, :1] + 20240105, zeros[:, 0], zeros)
    assert action.item() == agent.act(20240105).item() < 10


def test_a_process_without_riskrl_gets_the_agents_own_actions():
    runs = {
        "betting": (gymnasium.make("riskrl/Betting-v0"), {"steps": 60_000, "discount": 0.9}),
        "hedging": (gymnasium.make("riskrl/Hedging-v0"), {"steps": 50_000}),
        "portfolio": (gymnasium.make("riskrl/Portfolio-v0"), {"steps": 20_000}),
        "rapids": (
            gymnasium.make("riskrl/Rapids-v0"),
            {"steps": 400, "learner": "rodi", "objective": "nested"},
        ),
        "shifted": (shifted(), {"steps": 3000}),
    }
    steps, expected = {}, {}
    for name, (env, settings) in runs.items():
        source = shifted if name == "shifted" else name
        agent = riskrl.train(source, riskrl.CVaR(0.5), eval_episodes=10, out=name, **settings)
        riskrl.export(name, f"{name}.pt2")
        (observation, _), reward = env.reset(seed=0), 0.0
        steps[name], expected[name] = [], []
        for _ in range(6):
            steps[name].append((np.ravel(observation).astype(float).tolist(), reward))
            expected[name].append(action := agent.act(observation, reward))
            observation, reward, *_ = env.step(action)
    Path("steps.json").write_text(json.dumps(steps))
    done = subprocess.run([sys.executable, "-c", PLAYER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, actions in json.loads(done.stdout).items():
        np.testing.assert_allclose(actions, expected[name], atol=1e-5)
    with pytest.raises(ValueError, match="never overwritten"):
        riskrl.export("betting", "betting.pt2")
