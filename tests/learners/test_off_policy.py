"""The ring of stored steps, `distributional`, and learning from a log alone."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import riskrl
from riskrl import CVaR, Mean
from riskrl.data import replay
from riskrl.data.batch import Batch
from riskrl.data.log import read_log
from riskrl.data.replay import ReplayBuffer
from riskrl.envs.gym_view import GymView
from riskrl.learners.replay.windows import Steps, Windows
from riskrl.training.build import Settings, build
from riskrl.training.store import Run
from tests.learners.test_contract import gamble
from tests.test_logs import random_log
from tests.toys import Road, same_weights

CPU = torch.device("cpu")


def off_policy(reuse):
    return {"_target_": "riskrl.Distributional", "reuse": reuse}


@given(st.lists(st.integers(1, 10), min_size=1, max_size=12))
def test_a_ring_holds_its_newest_rows_and_is_restored_whole(sizes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "_BLOCK", 4)
        ring, total = ReplayBuffer(10, CPU), 0
        for size in sizes:
            ring.add((torch.arange(total, total := total + size),))
            state = ring.state_dict()
            (ring := ReplayBuffer(10, CPU)).load_state_dict(state)
    (held,) = ring.columns
    assert sorted(held.tolist()) == list(range(total))[-10:]
    assert ring.ages(torch.arange(len(ring))).tolist() == (total - 1 - held).tolist()


def test_a_ring_keeps_its_rows_at_a_humanoids_size():
    seen, acted = gymnasium.spaces.Box(0, 1, (348,)), gymnasium.spaces.Box(0, 1, (17,))
    assert replay.replay_rows(seen, seen, acted) == 400_000


def test_a_checkpoint_writes_only_new_blocks_and_keeps_those_of_the_one_before(monkeypatch):
    monkeypatch.setattr(replay, "_BLOCK", 4)
    ring, run, written = ReplayBuffer(12, CPU), Run("run"), []
    write = run.write_tensors
    run.write_tensors = lambda name, data: (written.append(name), write(name, data))
    for update in range(6):
        ring.add((torch.arange(4 * update, 4 * update + 4),))
        run.save_checkpoint(update, {"learner": ring.state_dict()})
    assert len(written) == 12 and len(list(Path("run/checkpoints/replay").iterdir())) == 4
    Path("run", written[-2]).write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="damaged"):
        ring.load_state_dict(Run("run").checkpoint()["learner"])
    assert sorted(ring.columns[0].tolist()) == list(range(8, 20))


def test_windows_meet_a_rare_disaster_often_and_count_it_once():
    time, cost = torch.arange(1000) % 100, torch.zeros(1000, 1).double()
    cost[500], ring = 1000, ReplayBuffer(1000, CPU)
    ends = (time == 99) & (torch.arange(1000) > 99)  # the first episode breaks off
    ring.add(Steps(torch.arange(1000), time, cost, cost, time, ends))
    steps, weight = Windows(ring).draw(20_000)
    assert steps.cost.gt(0).sum() > 9000 and not weight[steps.obs == 99].any()
    assert (weight @ steps.cost / weight.sum()).item() == pytest.approx(1, rel=0.05)


def test_it_stays_cautious_over_a_long_episode():
    settings = {"learner": off_policy(4), "steps": 100_000, "eval_episodes": 200}
    assert riskrl.train(Road, CVaR(0.1), **settings).result["risk"] < -90  # the neutral's is -9.6


class Stake(riskrl.Env):
    """Staking a costs a^2 - 2a, and 5a more one time in five. The mean is least at a = 1/2, and
    the CVaR at tail 0.2 at a = 0."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Box(-1, 1)
    horizon, cost_signals = 1, ("main", "loss")

    def reset(self, noise):
        return 0 * noise

    def step(self, state, action, noise):
        stake = action[:, 0]
        loss = 5 * stake.abs() * (noise[:, 0] < 0.2)
        return state, torch.stack([stake**2 - 2 * stake + loss, loss], 1), None


@pytest.mark.parametrize(
    ("risk", "limit", "best"),
    [(Mean(), None, 0.5), (CVaR(0.2), None, 0), (Mean(), (CVaR(0.2), 1.25, "loss"), 0.25)],
)
def test_it_places_a_continuous_action(risk, limit, best):
    agent = riskrl.train(Stake, risk, constraint=limit, learner=off_policy(30), steps=8000)
    stakes = [(agent.reset(), agent.act([0.0])[0])[1] for _ in range(20)]
    assert np.mean(stakes) == pytest.approx(best, abs=0.1)


def write_gambles(actions=None, **more):
    log = random_log(GymView(gamble(horizon=2)), 1000, actions)
    np.savez("log.npz", **log, **{name: x * log["rewards"] for name, x in more.items()})


@pytest.mark.parametrize(("objective", "steps"), [("static", 4000), ("nested", 10_000)])
@pytest.mark.parametrize(("risk", "best"), [(CVaR(0.2), 0.6), (Mean(), 0.4)])
def test_a_log_alone_gives_the_optimum_and_an_estimate(risk, best, objective, steps):
    write_gambles()
    agent = riskrl.train(risk=risk, data="log.npz", objective=objective, steps=steps, out="run")
    assert agent.result["risk"] == pytest.approx(best, abs=0.12) and not agent.result["interval"]
    totals = read_log("log.npz").batch.totals(1)[0]
    assert agent.result["logged"]["risk"] == pytest.approx(risk(totals).item())
    truth = riskrl.cost_distribution(gamble(horizon=2), agent)
    assert risk(truth.costs, truth.weights).item() == pytest.approx(best)


def test_an_env_beside_a_log_only_scores_and_untried_actions_stay_untried():
    write_gambles(actions=1)
    result = riskrl.train(gamble(horizon=2), CVaR(0.2), data="log.npz", steps=4000).result
    assert result["mean"] == pytest.approx(0.4) and result["optimum"] == pytest.approx(0.6)
    assert result["selection_steps"] == 0 and "logged" not in result


def test_a_continuous_policy_keeps_near_the_logged_actions():
    stakes, ones = np.random.default_rng(0).normal(-0.5, 0.05, (2000, 1)), np.ones(2000)
    arrays = {"observations": 0 * stakes, "actions": stakes, "rewards": stakes}
    np.savez("log.npz", **arrays, terminals=ones, timeouts=0 * ones)
    agent = riskrl.train(Stake, "mean", data="log.npz", steps=6000, eval_episodes=10)
    assert -0.48 < agent.act([0.0])[0] < -0.35  # two deviations above the mean is -0.4


@pytest.mark.draws
def test_without_an_env_no_limit_is_met_and_the_run_resumes_and_is_scored(run):
    write_gambles(wear=-1)
    keys = "data=log.npz risk=mean constraint=cvar constraint.limit=9 constraint.signal=wear"
    printed = run("train", *keys.split(), "steps=1000", "out=run")
    assert "off-policy estimate" in printed and "of the logging policy" in printed
    assert json.loads(Path("run/result.json").read_text())["constraint"]["verdict"] == "undecided"
    page = riskrl.write_report("run").read_text("utf-8")
    assert "1,000 logged episodes" in page and "data=log.npz" in page
    with pytest.raises(ValueError, match="add env="):
        riskrl.evaluate("run")
    before = riskrl.load("run")
    assert not same_weights(before, riskrl.resume("run", steps=1500))
    write_gambles(wear=-2)
    with pytest.raises(ValueError, match=r"log\.npz has changed"):
        riskrl.resume("run", steps=2000)


def test_a_run_without_an_env_is_evaluated_on_one():
    np.savez("log.npz", **random_log(gymnasium.make("CartPole-v1"), 20))
    riskrl.train(risk="mean", data="log.npz", steps=300, out="run")
    for env in ("CartPole-v1", {"id": "CartPole-v1"}):
        assert riskrl.evaluate("run", env=env, eval_episodes=5)["mean"] < -7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "ppo"}, "cannot learn from a log; use learner=distributional"),
        ({"env": gamble(horizon=1)}, "has 2 steps"),
        ({"signal": "heat"}, "no signal 'heat'"),
        ({"data": "none.npz"}, "no such .npz file"),
        ({"data": "no/dataset-v0"}, "local Minari dataset"),
        ({"data": None}, "an env or data"),
    ],
)
def test_a_log_that_does_not_fit_is_refused(settings, message):
    write_gambles()
    with pytest.raises(ValueError, match=message):
        build(Settings(risk="cvar", **{"data": "log.npz"} | settings))


def test_picked_episodes_keep_their_ends():
    obs, last = torch.arange(6.0).unsqueeze(-1), torch.tensor([0, 1, 0, 0, 1, 1]).bool()
    batch = Batch(obs, obs, obs, last, last & False, torch.tensor([[10.0], [20], [30]]))
    picked = batch.picked(torch.tensor([2, 1, 0]), 2, CPU)
    assert picked.obs[:, 0].tolist() == [5, 2, 3, 0, 1]
    assert picked.next_obs[:, 0].tolist() == [30, 3, 4, 1, 10]
    assert picked.truncated.nonzero().tolist() == [[2]] and picked.terminated.sum() == 2


@pytest.mark.filterwarnings("ignore:.*is set to None")
def test_a_minari_dataset_reads_as_the_same_steps_in_a_file(monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("datasets").resolve()))
    env = gymnasium.make("Blackjack-v1")
    log = random_log(env, 30)
    np.savez("log.npz", **log)
    episodes = []
    for rows in np.split(np.arange(len(log["rewards"])), np.flatnonzero(log["terminals"])[:-1] + 1):
        steps = {name: column[rows] for name, column in log.items()}
        seen = tuple(steps["observations"][[*range(len(rows)), -1]].T)
        flags = {"terminations": steps["terminals"], "truncations": steps["timeouts"]}
        episodes.append(
            EpisodeBuffer(
                observations=seen, actions=steps["actions"], rewards=steps["rewards"], **flags
            )
        )
    minari.create_dataset_from_buffers("cards/random-v0", episodes, env=env)
    plain = read_log("log.npz", env=env).batch
    for name in ("cards/random-v0", "datasets/cards/random-v0"):
        found = read_log(name)
        assert found.observation_space == env.observation_space
        for column in ("obs", "action", "cost", "terminated"):
            assert torch.equal(getattr(found.batch, column), getattr(plain, column))
