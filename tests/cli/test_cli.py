import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml

import riskrl
from riskrl.cli.config import compose, plain_overrides
from tests.toys import same_weights

SMALL = ["steps=2e3", "eval_episodes=100"]
PROGRAM = [sys.executable, "-m", "riskrl"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in shown.stdout
    assert not any(name in shown.stderr for name in ("torch", "numpy", "hydra"))


def test_train_prints_a_summary_and_resume_extends(run):
    out = "données (1), [x]"
    assert "fresh episodes" in run("train", "env=three_assets", f"out={out}", *SMALL)
    run("resume", out, "steps=4e3")
    assert json.loads(Path(out, "result.json").read_text())["env_steps"] >= 4000
    assert [path.name for path in Path.cwd().iterdir()] == [out]


def test_flags_may_stand_between_overrides(run):
    config = yaml.safe_load(run("train", "risk=cvar", "--cfg", "job", "risk.tail=0.3"))
    assert config["risk"]["tail"] == 0.3


def test_gymnasium_arguments_need_no_plus(run):
    env = ["env=gym", "env.id=FrozenLake-v1", "env.kwargs.map_name=8x8", "env.max_steps=30"]
    run("train", *env, "policy.body.hidden=[7]", "out=run", *SMALL)
    policy = riskrl.load("run").policy
    assert policy.observation_space.n == 64 and policy.network.weight.shape == (4, 7)


def test_solve_prints_one_json_object(run):
    shown = run("solve", "env=betting", "--json", "risk=cvar", "risk.tail=0.2")
    assert json.loads(shown)["optimum"] == pytest.approx(-6.8918, abs=1e-4)
    assert "is -77" in run("solve", "env=inventory", "risk.tail=0.5", "objective=nested")


def test_a_constraint_has_its_own_parameters_and_a_verdict(run):
    limit = ["env.rounds=2", "constraint=cvar", "constraint.tail=0.3", "constraint.limit=-99"]
    assert "is violated" in run("train", "env=betting", "risk=mean", *limit, "out=run", *SMALL)
    run("resume", "run", "steps=4e3")
    assert riskrl.load("run").result["constraint"]["measure"] == "CVaR(tail=0.3)"


def test_list_names_everything(run):
    shown = run("list")
    assert all(name in shown for name in ("cvar", "three_assets", "dirichlet", "reinforce"))


@pytest.mark.parametrize("target", ["my_risks.shifted", "my_risks.Shifted"])
def test_a_users_measure_from_their_own_config_folder(run, target):
    Path("my_risks.py").write_text("""
def shifted(costs, weights, by):
    return (costs * weights).sum(-1) + by

class Shifted:
    def __init__(self, by):
        self.by = by
    def __call__(self, costs, weights=None):
        return shifted(costs, weights, self.by)
""")
    Path("conf/risk").mkdir(parents=True)
    Path("conf/risk/mine.yaml").write_text(f"_target_: {target}\nby: 1")
    run("train", "-cd", "conf", "env=three_assets", "risk=mine", "risk.by=100", "out=run", *SMALL)
    run("resume", "run", "steps=3000")
    result = riskrl.load("run").result
    assert result["risk"] == pytest.approx(result["mean"] + 100)

    Path("conf/risk/cvar.yaml").write_text(f"_target_: {target}")
    with pytest.raises(SystemExit, match="rename"):
        run("train", "--config-dir=conf")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("risk=cvr", "Did you mean cvar"),
        ("risk=mean_sd", "mean_std .* mean_semideviation"),
        ("risk.alpha=0.1", "calls it tail"),
        ("risk.tial=0.1", "Did you mean tail"),
        ("risk.tail=2", r"\(0, 1\]"),
        ("risk.tail=0.1,0.2", "one value"),
        ("risk=mean risk.tail=0.1", "unknown risk key 'tail'"),
        ("constraint=cvar", "constraint.limit"),
        ("constraint.limit=3", "constraint=cvar"),
        ("constraint=cvr", "Did you mean cvar"),
        ("stepz=10", "Did you mean steps"),
        ("steps=-1", "steps must be a whole number"),
        ("steps=1.5", "steps must be a whole number"),
        ("seed=abc", "seed must be a whole number"),
        ("discount=1.5", "discount"),
        ("eval_episodes=1e12", "eval_episodes"),
        ("objective=statc", "Did you mean static"),
        ("learner.rat=1", "Did you mean rate"),
        ("policy.body.hiden=[3]", "Did you mean hidden"),
        ("policy=gaussian", "use policy=softmax"),
        (f"device=cuda:{torch.cuda.device_count()}", "use device=cpu"),
        ("env=gym", "env.id needs a value"),
        ("env=gym env.id=CartPol-v1", "CartPole"),
        ("env=gym env.id=nowhere:Env-v0", "nowhere"),
        ("env.id=CartPole-v1 env.kwargs.size=3", "size"),
        ("cvar", "key=value"),
        ("env=portfolio env.drifts=[a,b,c]", "env.drifts .* lists of numbers"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(run, arguments, cause):
    with pytest.raises(SystemExit, match=cause) as stop:
        run("train", *arguments.split())
    assert "\n" not in str(stop.value) and not list(Path.cwd().iterdir())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("nan_reward", "NaN"), ("nan_observation", "NaN"), ("shape", "shape"), ("raises", "toys.py")],
)
def test_a_faulty_env_gets_one_line(run, fault, cause):
    with pytest.raises(SystemExit, match=cause) as stop:
        run("train", "env.id=tests.toys:Scripted-v0", f"env.kwargs.fault={fault}", "out=run")
    assert "\n" not in str(stop.value) and not Path("run/result.json").exists()


def test_signals_and_kills_cost_no_bits():
    settings = {"steps": 24_000, "eval_episodes": 20}
    unbroken = riskrl.train("CartPole-v1", "cvar", **settings)
    command = ["train", "env.id=CartPole-v1", "env.workers=1", "out=run"]
    command += [f"{key}={value}" for key, value in settings.items()]
    for number, status in [(signal.SIGKILL, -9), (signal.SIGINT, 130)]:
        seen = set(Path("run").glob("checkpoints/*"))
        process = subprocess.Popen([*PROGRAM, *command], stderr=subprocess.PIPE, process_group=0)
        while set(Path("run").glob("checkpoints/*")) <= seen and process.poll() is None:
            time.sleep(0.005)
        os.killpg(process.pid, number)
        # The worker shares this pipe, so reading it to its end also shows that none is left.
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
        command = ["resume", "run"]
    assert same_weights(riskrl.resume("run"), unbroken)


@pytest.mark.parametrize("text", ["no", "010", "12:30", "inf", "1e3", "[1,a]", "{a:1}", "null"])
def test_every_command_reads_a_value_alike(text):
    keys = [f"env.key={text}", "against=[007,1e3]", "column=[bold]x[/bold]"]
    plain, composed = plain_overrides(keys), compose(keys)
    assert plain["env"]["key"] == composed["env"]["key"] and plain["env"]["key"] not in (8, False)
    for config in (plain, composed):
        assert (config["against"], config["column"]) == (["007", "1e3"], "[bold]x[/bold]")


@pytest.mark.parametrize("key", ["hydra.job.chdir=true", "hydra/sweeper=optuna", "hydra.mode=RUN"])
def test_a_hydra_setting_that_would_be_ignored_is_refused(run, key):
    with pytest.raises(SystemExit, match=key.partition("=")[0]):
        run("train", key)
