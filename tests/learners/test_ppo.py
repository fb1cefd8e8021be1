from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import riskrl
from riskrl import CVaR
from riskrl.collectors.source import EnvSource
from riskrl.config import presets
from riskrl.data.replay import ReplayBuffer
from riskrl.evaluation.baselines import baselines_of
from riskrl.learners.base import iterate
from riskrl.learners.critic import lambda_sums
from riskrl.learners.expected_loss import Prediction, loss_errors
from riskrl.learners.ppo.episodes import Episodes, replayed
from riskrl.learners.ppo.targets import td_errors
from riskrl.objectives.budgeted import BudgetedObjective
from riskrl.objectives.term import Term
from riskrl.problem import Constraint, Problem
from riskrl.seeding import Stream, seeded
from riskrl.training.build import Settings, build
from tests.toys import CoinThenGamble, Road, Target, mean_deviation, play

train = partial(riskrl.train, quiet=True, eval_episodes=20_000)


@pytest.mark.parametrize("risk", ["mean", CVaR(0.5)])
@pytest.mark.parametrize(("discount", "best"), [(0.5, 0.75), (0.9, 1.0)])
def test_the_discount_decides_whether_to_pay_now_or_more_later(risk, discount, best):
    # Pay 1 now, or nothing now and 3 two steps later. A third action pays 2 now.
    transitions, costs = np.zeros((4, 3, 4)), np.zeros((4, 3))
    transitions[0, [0, 2], 3] = transitions[0, 1, 1] = transitions[1, :, 2] = 1
    transitions[2:, :, 3], costs[0], costs[2] = 1, [1, 0, 2], 3
    env = riskrl.Tabular(transitions, costs, horizon=3)
    learner, _ = build(Settings(env, risk, discount=discount, steps=60_000))
    source, done = EnvSource(learner.problem), 0
    while done < learner.steps:
        done += iterate(learner, source, done).env_steps
    for candidate in learner.candidates()[
        :3
    ]:  # each branch must learn it, not only the selected one
        agent = riskrl.Agent(candidate.policy, candidate.plans[0], discount)
        assert source.play(agent, 2).costs.tolist() == pytest.approx([best] * 2)


@pytest.mark.parametrize(("limit", "sign"), [(0.0, 1), (10.0, -1)])
def test_the_multiplier_rises_while_the_limit_is_broken_and_else_falls(limit, sign):
    problem = Problem(riskrl.Coin(), riskrl.Mean(), constraints=(Constraint(CVaR(0.5), limit),))
    objective, levels = BudgetedObjective(problem), []
    for _ in range(5):
        objective.multiplier.steer(torch.arange(6.0).double().expand(2, 6), progress=0.5)
        levels.append(sign * objective.multiplier.levels.item())
    assert 0 < levels[0] < levels[-1]


@pytest.mark.parametrize("risk", [riskrl.MeanCVaR(0.2, 0.7), riskrl.Chance()])
def test_an_expected_loss_is_the_integral_over_a_logistic_distribution(risk):
    (term := Term(risk)).observe(torch.zeros(2), torch.tensor([0.0, 2.0]).double())
    noise = ((torch.arange(1e6).double() + 0.5) / 1e6).logit()
    excess, width = torch.tensor([[-3.0, 0.0, 2.0], [1.0, 0.5, 4.0]]).double()
    truth = term.loss(excess + width * noise.unsqueeze(-1)).mean(0)
    found = term.loss.expected(excess, width)
    assert found.tolist() == pytest.approx(truth.tolist(), rel=1e-4)


def test_far_beyond_its_budget_a_step_is_judged_by_the_discounted_mean():
    cost, mean = torch.tensor([[2.0, 4.0], [3.0, 8.0]]).double()
    excess, worth = torch.tensor([[100.0, 102.0], [1.0, 0.5]]).double()
    last, ones = torch.tensor([False, True]), torch.ones(2).double()
    errors = loss_errors(Term(CVaR(0.1)), excess, Prediction(mean, ones, ones), cost, last, worth)
    assert errors.surprise.tolist() == pytest.approx([3, -4])
    assert (errors.change / errors.slope).tolist() == pytest.approx([3, -4])


def test_replay_draws_costly_episodes_often_and_weights_them_back():
    buffer = ReplayBuffer(7, torch.device("cpu"))  # the first episode will lose its start
    for costs, weight in (([99, 99, 99], 1), ([1, 2], 1), ([50], 0.1), ([3, 4, 5], 1)):
        time, ones = torch.arange(len(costs)), torch.ones(len(costs))
        steps = ones, time, ones, torch.tensor(costs).float(), time == time[-1], ones, ones
        buffer.add(Episodes(*steps, torch.zeros(len(costs), 2), weight * ones, ones))
    assert len(replayed(buffer, torch.ones(1200, 2), steps=100).cost) < 160
    drawn = replayed(buffer, torch.ones(1200, 2), steps=2000)
    assert drawn.time[drawn.last.roll(1)].eq(0).all() and drawn.cost.eq(50).sum() == 1000
    assert (drawn.weight @ drawn.cost).item() / 1200 == pytest.approx((3 + 50 + 12) / 3)


def test_caution_wins_on_a_long_episode_and_its_price_is_shown(capsys):
    result = train(Road, CVaR(0.1), steps=300_000, quiet=False).result
    assert result["risk"] == result["mean"] == pytest.approx(-100)
    neutral = result["neutral"]  # N(-150, sd 80), whose CVaR is 1.755 deviations above its mean
    assert [neutral["risk"], neutral["mean"]] == pytest.approx([-9.6, -150], abs=4)
    assert neutral["winner"] == "policy" and "Caution changed the risk" in capsys.readouterr().out


def test_the_risk_neutral_candidate_is_the_policy_of_a_run_for_the_mean():
    policies = []
    for risk, steps in (("mean", 5000), ("cvar", 15_000)):
        with seeded(0, Stream.TRAINING):
            learner, _ = build(Settings("coin", risk, steps=steps))
            source, done = EnvSource(learner.problem), 0
            while done < steps:
                done += iterate(learner, source, done).env_steps
        policies.append(learner.candidates()[0].policy.network.weight)
    assert policies[0].any() and torch.equal(*policies)


def test_of_two_equal_risks_the_better_mean_is_kept():
    # Both actions cost 1 in the worst half; otherwise the second costs 0 and the first 0.9.
    env = riskrl.Tabular(np.full((2, 2, 2), 0.5), [[[1, 0.9], [1, 0]]] * 2, horizon=1)
    assert train(env, CVaR(0.2), steps=20_000).result["mean"] == pytest.approx(0.5)


@pytest.mark.parametrize("learner", ["ppo", "reinforce", "pathwise", "actor_critic"])
def test_a_policy_that_loses_to_doing_nothing_says_so_first(learner, capsys):
    env, keys = Target(), presets.preset("learner", learner) | {"rate": 1e-9}
    env.idle = (0.0,)  # a sure 3, where the untrained policy's a = 1 has a CVaR of 5.2
    objective = "nested" if learner == "actor_critic" else "static"
    settings = {"learner": keys, "objective": objective, "steps": 500, "quiet": False}
    assert "doing nothing" in train(env, CVaR(0.004), **settings).result["beaten_by"]
    assert capsys.readouterr().out.startswith("This policy is beaten by")


def lock(scale):
    """Four right moves in a row win; at first so few do that the worst tail is flat."""
    transitions, costs = np.zeros((6, 3, 6)), np.zeros((6, 3, 6))
    transitions[..., 5] = 1
    for state in range(4):
        transitions[state, state % 3] = np.eye(6)[state + 1]
    costs[3, 0, 4] = -scale
    return riskrl.Tabular(transitions, costs, horizon=4, terminal=[4, 5])


@pytest.mark.parametrize(
    ("risk", "scale"),
    [(CVaR(0.1), 1e-3), (CVaR(0.1), 1e3), (riskrl.EVaR(0.1), 1), (riskrl.VaR(0.2), 1)],
)
def test_a_flat_tail_does_not_stall_it_in_any_units(risk, scale):
    assert train(lock(scale), risk, steps=60_000).result["risk"] == pytest.approx(-scale)


def test_a_small_sure_gain_beats_a_large_mean():
    # Swimming has a mean of -3.4 and scores about -0.045.
    assert train("river_swim", CVaR(0.2), steps=300_000).result["risk"] == pytest.approx(-0.1)


def test_one_cvar_run_serves_other_tails():
    train(CoinThenGamble(), CVaR(0.75), steps=200_000, out="run")
    env = riskrl.GymView(CoinThenGamble())
    assert set(play(riskrl.load("run", tail=0.05), env, 100)) & {4, 0} == {0}
    assert riskrl.load("run").with_tail(0.75).plan == riskrl.load("run").plan
    with pytest.raises(ValueError, match="risk=cvar"):
        train("three_assets", "mean_cvar", steps=100).with_tail(0.5)


def test_a_run_on_a_finite_problem_is_scored_exactly():
    agent = train("betting", CVaR(0.2), steps=300_000, eval_episodes=100_000)
    result = agent.result
    assert result["exact"] and result["optimum"] == pytest.approx(-6.8918, abs=1e-4)
    assert result["gap"] == pytest.approx(result["risk"] - result["optimum"])
    assert result["risk"] < -3  # following the risk's own gradient stalls near -1
    assert result["sampled"]["risk"] == pytest.approx(result["risk"], abs=0.3)
    totals = play(agent, gymnasium.make("riskrl/Betting-v0"), 200)
    assert np.isin(totals, riskrl.cost_distribution("betting", agent).costs).all()


@pytest.mark.parametrize("env", ["guarded_maze", riskrl.Inventory(5, 3), "FrozenLake-v1"])
def test_simulation_agrees_with_the_exact_distribution(env):
    agent = train(env, "mean", steps=20_000, eval_episodes=1000)
    law = riskrl.cost_distribution(env, agent)
    spread = riskrl.Variance()(law.costs, law.weights).sqrt().item()
    exact = (law.costs @ law.weights).item()
    assert agent.result["sampled"]["mean"] == pytest.approx(
        exact, abs=4 * spread / 1000**0.5 + 1e-6
    )


def test_a_reachable_limit_is_met_by_a_mix_of_assets():
    limit = CVaR(0.1), 2
    agent = train("three_assets", "mean", constraint=limit, steps=300_000, eval_episodes=None)
    assert agent.result["constraint"]["verdict"] == "met"
    # Buying A2 with chance 0.215 and else A3 is best, for a mean of -3.215.
    assert agent.result["mean"] < -3.215 * 0.95
    assert "constraint/multiplier" in EventAccumulator(str(agent.folder)).Reload().Tags()["scalars"]


@pytest.mark.parametrize("risk", [CVaR(0.1), riskrl.Variance(), mean_deviation])
def test_an_unreachable_limit_is_violated(risk):
    result = train(CoinThenGamble(), "mean", constraint=(risk, -20), steps=10_000).result
    assert result["constraint"]["verdict"] == "violated"


def test_a_limit_that_only_a_quite_different_policy_keeps_is_met():
    result = train("river_swim", "mean", constraint=(CVaR(0.2), -0.08), steps=150_000).result
    assert result["constraint"]["verdict"] == "met"


def test_doing_nothing_a_flat_tail_and_a_thin_tail_are_said():
    def notes(env, tail, steps):
        return " ".join(train(env, CVaR(tail), steps=steps).result["notes"])

    assert "doing nothing" in notes(riskrl.Betting(rounds=1, win=0.3), 0.2, 50_000)
    coin = riskrl.Tabular(np.full((2, 2, 2), 0.5), np.tile([0, 1], (2, 2, 1)), horizon=1)
    assert "tail is flat" in notes(coin, 0.2, 1000)
    assert "too thin for the batch" in notes("three_assets", 0.002, 1000)


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=6),
    st.sampled_from([0.5, 1.0]),
    st.sampled_from([0.0, 0.9, 1.0]),
)
def test_advantages_are_the_discounted_sums_of_later_surprises(lengths, discount, trace):
    rows = [(time, episode) for episode, n in enumerate(lengths) for time in range(n)]
    last = torch.tensor([time == lengths[episode] - 1 for time, episode in rows])
    costs, values = torch.randn(2, len(rows), dtype=torch.float64)
    value, expected = dict(zip(rows, values.tolist(), strict=True)), {}
    for (t, e), cost in reversed(list(zip(rows, costs.tolist(), strict=True))):
        surprise = cost + discount * value.get((t + 1, e), 0) - value[t, e]
        expected[t, e] = surprise + discount * trace * expected.get((t + 1, e), 0)
    found = lambda_sums(
        td_errors(costs, values, last, discount), discount * trace * (~last).double()
    )
    assert found.tolist() == pytest.approx([expected[row] for row in rows], abs=1e-7)


class Throttle(Target):
    """A speed a earns a, and wears a^2."""

    cost_signals, differentiable = ("main", "wear"), False

    def step(self, state, action, noise):
        return state, torch.cat([-action, action.square()], 1), None


def test_the_priced_branch_finds_the_multiplier_and_the_policy_of_a_mean_limit():
    # At most 3 * 0.25 of wear: a = 0.5, where a unit of wear buys 1 / 2a = 1 of reward.
    limit = riskrl.Mean(), 0.75, "wear"
    learner, _ = build(Settings(Throttle(), "mean", constraint=limit, learner="ppo"))
    branch, source = learner.priced, EnvSource(learner.problem)
    with seeded(0, Stream.TRAINING):
        for progress in np.linspace(0, 1, 120, endpoint=False):
            batch = source.collect(branch.actor(60), 60)
            branch.steer(batch, progress)
            branch.update(batch, progress)
    assert riskrl.Agent(branch.policy, branch.plan(), 1).act([0]) == pytest.approx(0.5, abs=0.05)
    assert 0.5 < branch.prices().item() < 2


def test_a_threshold_stays_where_its_limit_can_hold():
    problem = Problem(riskrl.Coin(), riskrl.Mean(), constraints=(Constraint(CVaR(0.5), 2.0),))
    objective, source = BudgetedObjective(problem), EnvSource(problem)
    objective.observe(objective.draw(7), torch.arange(7.0).double().expand(2, 7))
    batch = source.collect(baselines_of(problem.env)["random"], 2)
    # A critic by which the loss falls steeply with the threshold.
    objective.aim(batch.obs, lambda _, contexts: (-9 * contexts[:, 0]).expand(2, -1), 0.0)
    assert 1.5 < objective.centre[0] <= 2


def test_many_short_episodes_do_not_crowd_a_few_long_ones_out_of_replay():
    buffer = ReplayBuffer(10_000, torch.device("cpu"))
    for update, count, length in ((9, 1000, 1), (10, 4, 250)):
        time, ones = torch.arange(length).repeat(count), torch.ones(1000)
        columns = ones, time, ones, ones, time == length - 1, ones, ones, ones[:, None], ones
        buffer.add(Episodes(*columns, update * ones))
    assert (replayed(buffer, torch.ones(4, 1), 1000).update == 10).sum() >= 500
