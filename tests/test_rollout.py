"""Each quick way of playing episodes gives what the plain way gives."""

import contextlib

import gymnasium
import pytest
import torch
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import riskrl
from riskrl import GymEnv, presets
from riskrl.agent import Plan
from riskrl.assembly import make_env, make_policy
from riskrl.envs.base import draw_noise
from riskrl.envs.native import NativeCopies
from riskrl.problem import Problem
from riskrl.rollout import collect, waves
from riskrl.seeding import Stream, seeded


def by_episode(env, count, seed, discount=1.0):
    """A greedy policy with random weights: its episodes, and its steps sorted by episode."""
    with contextlib.closing(env), seeded(seed, Stream.TRAINING):
        problem, policy = Problem(env, riskrl.Mean(), discount), make_policy(env)
        torch.nn.init.normal_(policy.network.weight)
        policy.encoder.gain.fill_(1)
        episodes, steps = collect(problem, policy, Plan().draw(count, problem.device), True)
    order = steps.episode.argsort(stable=True)
    return episodes, steps._make(column[order] for column in steps)


def assert_alike(first, second):
    assert torch.equal(first[0].totals, second[0].totals)
    assert (first[0].env_steps, first[0].cut) == (second[0].env_steps, second[0].cut)
    for name in ("episode", "time", "inputs", "sample", "cost", "spent"):
        torch.testing.assert_close(getattr(first[1], name), getattr(second[1], name))


@given(st.integers(1, 9), st.integers(1, 12), st.integers(0, 99), st.sampled_from([0.9, 1.0]))
def test_refilled_copies_play_what_one_copy_plays(width, count, seed, discount):
    envs = (GymEnv("FrozenLake-v1", max_steps=6, width=n) for n in (1, width))
    assert_alike(*(by_episode(env, count, seed, discount) for env in envs))


@given(st.integers(2, 20), st.integers(1, 30), st.integers(0, 99))
def test_looking_seldom_at_who_has_ended_changes_nothing(patience, count, seed):
    chances = [[[0.5, 0.3, 0.2], [0.1, 0.8, 0.1]]] * 3
    env = riskrl.Tabular(chances, [[1, 2], [3, 5], [7, 11]], terminal=[2])
    env.max_steps, env.width = 9, 16
    eager = by_episode(env, count, seed, 0.9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(waves.PATIENCE, "cpu", patience)
        assert_alike(eager, by_episode(env, count, seed, 0.9))


@given(st.integers(0, 99))
def test_a_native_vector_env_plays_what_copies_play_from_its_states(seed):
    env = GymEnv("CartPole-v1", {"max_episode_steps": 12})
    assert isinstance(env.copies(20), NativeCopies)
    episodes, steps = by_episode(env, 20, seed)
    plain = gymnasium.make("CartPole-v1", max_episode_steps=12)
    for episode, total in enumerate(episodes.totals):
        rows = (steps.episode == episode).nonzero()[:, 0]
        plain.reset()
        plain.unwrapped.state = steps.inputs[rows[0], :4].double().numpy()
        replies = [plain.step(int(action)) for action in steps.sample[rows]]
        assert [any(reply[2:4]) for reply in replies] == [False] * (len(rows) - 1) + [True]
        assert total == -sum(reply[1] for reply in replies)


class Heavier(CartPoleVectorEnv):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.gravity = 20.0


@pytest.mark.parametrize("vector", [f"{__name__}:Heavier", "no_such_module:Vector"])
def test_a_native_vector_env_that_differs_is_not_used(vector):
    entry = gymnasium.spec("CartPole-v1").entry_point
    gymnasium.register("Pole-v0", entry, max_episode_steps=50, vector_entry_point=vector)
    assert GymEnv("Pole-v0").copies(100).refills
    del gymnasium.registry["Pole-v0"]


TENSOR_ENVS = [x for x in presets.names("env") if presets.complete("env", x) and "arms" not in x]


@pytest.mark.cuda
@pytest.mark.parametrize("name", [*TENSOR_ENVS, riskrl.Hedging(model="heston")])
def test_a_step_never_waits_for_the_gpu(name):
    env, device = make_env(name), torch.device("cuda")
    policy, zeros = make_policy(env).to(device), torch.zeros(50, device=device).double()
    state = env.reset(draw_noise(env, 50, device))

    def step():
        inputs = policy.inputs(env.observe(state), 0, zeros, zeros, zeros)
        action = policy.head.action(policy.choose(inputs, False))
        return env.step(state, action, draw_noise(env, 50, device))[1]

    step()  # moves the env's constants
    torch.cuda.set_sync_debug_mode("error")
    try:
        cost = step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert cost.is_cuda and cost.isfinite().all()
