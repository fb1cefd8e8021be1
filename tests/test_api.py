"""Training, storing and loading from Python."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import riskrl
from riskrl.evaluation.bounds.estimates import estimate
from riskrl.training.store import Run
from tests.toys import CoinThenGamble, TinyBody, mean_deviation, play, same_weights

train = partial(riskrl.train, steps=3000, eval_episodes=500, quiet=True)


def test_import_registers_the_envs_and_training_needs_no_hydra():
    for imports in ("riskrl, gymnasium", "gymnasium, riskrl"):
        code = f"""import sys, {imports}
assert 'torch' not in sys.modules
gymnasium.make('riskrl/ThreeAssets-v0')
riskrl.train('three_assets', 'cvar', steps=10, eval_episodes=10)
print('hydra' in sys.modules)"""
        assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_the_seed_decides_the_result_and_the_callers_generators_are_left_alone():
    before = torch.get_rng_state()
    first, again, other = (train("three_assets", "cvar", seed=seed) for seed in (0, 0, 1))
    assert same_weights(first, again) and not same_weights(first, other)
    assert len({first.folder, again.folder, other.folder}) == 3
    assert torch.equal(before, torch.get_rng_state())


def test_the_loaded_agent_scores_in_a_gymnasium_loop_what_the_run_reports():
    agent = train(CoinThenGamble(), riskrl.CVaR(0.75), discount=0.5, steps=100_000)
    totals = play(riskrl.load(agent.folder), riskrl.GymView(CoinThenGamble()), 1500, 0.5)
    # Gambling only after losing the coin gives 10, 10, 4 or -2.
    assert set(totals) == {-10, -4, 2}
    low, high = agent.result["interval"]
    assert low < -4 < high


def test_tensorboard_shows_the_run_and_its_hparams():
    events = EventAccumulator(str(train("three_assets", riskrl.Entropic(0.5)).folder)).Reload()
    wanted = "train/risk train/mean quantile/0.95 policy/entropy policy/gradient_norm final/risk"
    assert {*wanted.split(), "speed/steps_per_second"} <= set(events.Tags()["scalars"])
    assert "train/cost" in events.Tags()["histograms"]
    start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    shown = metadata.parse_session_start_info_plugin_data(start).hparams
    assert (shown["risk"].string_value, shown["risk.aversion"].number_value) == ("Entropic", 0.5)


def test_default_settings_find_the_best_split():
    agent = riskrl.train("three_assets", "mean_semideviation", policy="dirichlet", quiet=True)
    assert agent.act([0.0]) == pytest.approx([0, 0.107, 0.893], abs=0.05)


def test_a_thin_tail_and_cut_episodes_are_said():
    env = riskrl.GymEnv("Scripted-v0", {"length": None}, max_steps=4)
    result = train(env, riskrl.CVaR(0.01), steps=100).result
    assert result["cut_episodes"] == 500
    assert "too few" in " ".join(result["notes"]) and "cut at 4" in " ".join(result["notes"])


def test_a_folder_that_holds_a_run_is_never_overwritten():
    train("three_assets", "cvar", out="run")
    before = Path("run/result.json").read_bytes()
    with pytest.raises(ValueError, match="already holds a run"):
        train("three_assets", "mean", out="run")
    riskrl.resume("run")
    assert Path("run/result.json").read_bytes() == before


def test_two_processes_cannot_own_one_run():
    train("three_assets", "cvar", out="run")
    with Run("run").owned(), pytest.raises(ValueError, match="another process"):
        riskrl.resume("run", steps=9000)


def test_a_finished_run_extends_but_keeps_its_problem():
    train("three_assets", "cvar", out="run")
    assert 6000 <= riskrl.resume("run", steps=6e3).result["env_steps"] < 6500
    for change, cause in [({"steps": 10}, "total"), ({"risk": "mean"}, "cannot change risk")]:
        with pytest.raises(ValueError, match=cause):
            riskrl.resume("run", **change)


def test_a_damaged_checkpoint_falls_back_to_the_one_before():
    unbroken = train("three_assets", "cvar", out="run")
    newest = max(Path("run/checkpoints").glob("*.pt"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 300] = b"x" * 300
    newest.write_bytes(content)
    Path("run/result.json").unlink()
    with pytest.warns(UserWarning, match="damaged"):
        assert same_weights(riskrl.resume("run"), unbroken)


def test_a_newer_format_is_refused():
    train("three_assets", "cvar", out="run")
    torch.save({"format": 999}, "run/agent.pt")
    with pytest.raises(ValueError, match="newer riskrl"):
        riskrl.load("run")


def test_users_own_parts_are_found_again_by_name():
    risk = 0.5 * riskrl.Distortion(torch.sqrt) + partial(mean_deviation, weight=0.2)
    train(CoinThenGamble, risk, body=partial(TinyBody, size=5), out="run")
    agent = riskrl.resume("run", steps=5000)
    assert agent.result["measure"] == str(risk)
    assert riskrl.load("run").policy.network.body.layer.out_features == 5


def test_parts_without_a_name_are_asked_for():
    parts = {"risk": lambda z, w: (z * w).sum(-1), "body": lambda n: torch.nn.Linear(n, 4)}
    agent = train(gymnasium.make("CartPole-v1"), out="run", steps=500, eval_episodes=5, **parts)
    with pytest.raises(ValueError, match="body="):
        riskrl.load("run")
    assert same_weights(riskrl.load("run", body=parts["body"]), agent)
    with pytest.raises(ValueError, match="risk="):
        riskrl.resume("run", steps=2000)
    resumed = riskrl.resume("run", steps=2000, env=gymnasium.make("CartPole-v1"), **parts)
    assert resumed.result["env_steps"] >= 2000


def test_a_measure_that_ignores_its_weights_is_refused_before_training():
    with pytest.raises(ValueError, match="no gradient in its weights"):
        train("three_assets", lambda costs, weights: costs.std(-1))
    assert not Path("runs").exists()


def test_a_run_stored_in_format_1_opens_and_extends():
    shutil.copytree(Path(__file__).parent / "stored" / "format_1", "run")
    agent = riskrl.load("run")
    law = riskrl.cost_distribution("betting", agent)
    assert riskrl.CVaR(0.2)(law.costs, law.weights).item() == pytest.approx(agent.result["risk"])
    assert "CVaR(tail=0.2) on Betting" in riskrl.write_report("run").read_text("utf-8")
    assert riskrl.resume("run", steps=22_000).result["env_steps"] >= 22_000


STORED = Path(__file__).parent / "stored"
FORMAT_2 = sorted(path.name for path in (STORED / "format_2").iterdir() if path.is_dir())


@pytest.mark.parametrize("name", FORMAT_2)
def test_runs_stored_in_format_2_open_and_extend(name):
    shutil.copytree(STORED / "format_2" / name, "run")
    old = riskrl.load("run")
    assert "data:image/png" in riskrl.write_report("run").read_text("utf-8")
    rescored = riskrl.resume("run", eval_episodes=77)
    assert rescored.result["episodes"] == 77
    assert torch.equal(rescored.policy.network.weight, old.policy.network.weight)
    steps = 2 * old.result["env_steps"]
    assert riskrl.resume("run", steps=steps).result["env_steps"] >= steps
    assert riskrl.Bandit.load(STORED / "format_2" / "bandit.json").pulls == {"a": 1, "b": 0}


@pytest.mark.parametrize("name", ["format_1", *FORMAT_2])
def test_a_stored_agent_acts_as_it_did_when_it_was_written(name):
    agent = riskrl.load(STORED / (name if name == "format_1" else f"format_2/{name}"))
    for observation, reward, action in json.loads((STORED / "actions.json").read_text())[name]:
        assert np.ravel(agent.act(observation, reward)) == pytest.approx(np.ravel(action), abs=1e-5)


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


@pytest.mark.parametrize(
    "edit",
    [
        {"risk": {"_target_": "subprocess.Popen", "args": ["touch", "sprung"]}},
        {"env": {"_target_": "torch.load", "f": "run/agent.pt", "weights_only": False}},
        {
            "env": {
                "_target_": "riskrl.GymEnv",
                "id": {"_target_": "torch.load"},
                "kwargs": {"f": "run/agent.pt", "weights_only": False},
            }
        },
        {"risk": {"_target_": "run.stowaway.measure"}},
        {"env": {"_target_": "riskrl.GymEnv", "id": "run.stowaway:Any-v0"}},
    ],
)
def test_nothing_stored_in_a_run_is_executed(edit, monkeypatch):
    train("three_assets", "cvar", out="run", steps=10)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "run", raising=False)
    Path("run/stowaway.py").write_text("open('sprung', 'w')")
    torch.save({"format": 1, "agent": Trap()}, "run/agent.pt")
    config = Path("run/config.yaml")
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | edit))
    for opener in (riskrl.load, riskrl.resume):
        with pytest.raises(ValueError):
            opener("run")
    assert not Path("sprung").exists()


@pytest.mark.draws
def test_a_run_writes_its_result_and_plots():
    result = json.loads(
        (train("three_assets", "cvar", out="run").folder / "result.json").read_text()
    )
    assert {"risk", "interval", "mean", "optimum", "env_steps", "seconds"} <= set(result)
    assert {path.name for path in Path("run/plots").iterdir()} == {"learning.png", "costs.png"}


@pytest.mark.parametrize("risk", [riskrl.CVaR(0.1), riskrl.VaR(0.1), riskrl.MeanSemideviation()])
def test_the_approximate_interval_covers_about_95_percent(risk):
    truth = risk(torch.special.ndtri((torch.arange(1e6).double() + 0.5) / 1e6)).item()
    spans = np.array([estimate(risk, row).interval() for row in torch.randn(400, 2000).double()])
    assert 0.92 <= np.mean((spans[:, 0] < truth) & (truth < spans[:, 1])) <= 0.98
