"""Episodes are independent draws from the env that the user gave, however it is written."""

import random
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import riskrl
from riskrl import CVaR, GymEnv
from tests.envs.test_gym_adapter import episodes_of
from tests.toys import Paying, play

train = partial(riskrl.train, steps=200, quiet=True)
MODULE_RNG = np.random.default_rng(0)


class Noisy(Paying):
    """Ten N(0, 1) costs, from a generator of the kind that `source` names."""

    def __init__(self, source):
        super().__init__(10)
        self.source, self.rng = source, np.random.default_rng(0)
        self.legacy, self.plain = np.random.RandomState(0), random.Random(0)

    def reset(self, *, seed=None, options=None):
        if self.source == "reseeded":
            np.random.seed(seed)
            self.legacy = np.random.RandomState(seed)
        return super().reset(seed=seed)

    def cost(self, action):
        return {
            "own": self.rng.normal,
            "legacy": self.legacy.normal,
            "plain": self.plain.gauss,
            "module": MODULE_RNG.normal,
            "numpy": np.random.normal,
            "reseeded": np.random.normal,
            "random": random.gauss,
            "torch": lambda: float(torch.randn(())),
        }[self.source]()


SOURCES = ["own", "legacy", "plain", "module", "numpy", "reseeded", "random", "torch"]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("instance", [False, True])
def test_copies_draw_independently_from_any_generator(source, instance):
    env = GymEnv(Noisy(source)) if instance else GymEnv(Noisy, {"source": source})
    costs = episodes_of(env, 600)[0].costs
    assert len(costs.unique()) == 600 and CVaR(0.1)(costs).item() == pytest.approx(5.55, abs=0.6)
    assert env.side_by_side > 1 or (source, instance) == ("module", True)
    assert riskrl.check_env(env) is None


@pytest.mark.parametrize("source", ["numpy", "torch"])
def test_workers_change_nothing_for_an_env_on_a_global_generator(source):
    here, there = (episodes_of(GymEnv(Noisy, {"source": source}, workers=n), 9) for n in (0, 1))
    assert torch.equal(here[0].costs, there[0].costs)


class Walker(Paying):
    """A row an episode. Those of the file's second half cost 50."""

    def __init__(self, rows=600):
        super().__init__(1)
        self.rows, self.cursor = [1] * (rows // 2) + [50] * (rows // 2), -1

    def reset(self, *, seed=None, options=None):
        self.cursor += 1
        return super().reset(seed=seed)

    def cost(self, action):
        return self.rows[self.cursor % len(self.rows)]


@pytest.mark.parametrize(("rows", "verdict"), [(600, "violated"), (100_000, "undecided")])
def test_an_env_that_walks_through_its_data_is_played_in_sequence(rows, verdict):
    env = GymEnv(Walker, {"rows": rows}, totals=(0, 50))
    result = train(env, "mean", constraint=(CVaR(0.2), 5), eval_episodes=1200).result
    assert result["constraint"]["verdict"] == verdict and not result["guaranteed"]
    assert "keeps cursor" in result["notes"][-1]


def test_counters_and_logs_that_are_never_read_cost_no_copies():
    class Counting(Paying):
        def __init__(self):
            super().__init__()
            self.episodes, self.log = 0, []

        def cost(self, action):
            self.episodes += self.time == 1
            self.log.append(action)
            return 1

    env = GymEnv(wrappers.RecordEpisodeStatistics(Counting()))
    assert env.side_by_side > 1 and env.example.unwrapped.episodes > 0


class Rebuilt(Paying, EzPickle):
    fine = 0

    def __init__(self):
        Paying.__init__(self, 10)
        EzPickle.__init__(self)
        self.price, self.fine = 1, 0

    def cost(self, action):
        return self.price + self.fine * (self.np_random.random() < 1e-9)


class Sharing(Paying):
    clock = [0]  # noqa: RUF012 (the fault under test)

    def cost(self, action):
        self.clock[0] = 1 if self.time == 1 else self.clock[0] + 1
        return self.clock[0]


def changed(**attributes):
    vars(env := Rebuilt()).update(attributes)
    return env


def closure():
    env = Paying(10)
    return wrappers.TransformReward(env, lambda _: -env.time)


@pytest.mark.parametrize(
    ("make", "total"),
    [
        (lambda: lambda env=Paying(10): env, 10),  # noqa: B008
        (lambda: lambda env=Paying(10): gymnasium.Wrapper(env), 10),  # noqa: B008
        (lambda: changed(price=3), 30),
        (lambda: changed(fine=99), 10),
        (closure, 55),
        (lambda: partial(Sharing, 10), 55),
    ],
)
def test_an_env_that_no_copy_stands_in_for_is_played_itself(make, total):
    env = GymEnv(make())
    assert episodes_of(env, 20)[0].costs.tolist() == [total] * 20 and env.side_by_side == 1
    assert GymEnv(Rebuilt()).side_by_side > 1


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeReward, wrappers.NormalizeObservation])
def test_a_running_normaliser_is_refused(wrapper):
    with pytest.raises(ValueError, match=f"{wrapper.__name__}.*remove it"):
        train(wrapper(Paying()), "mean")


def test_max_steps_replaces_the_limit_of_an_instance_and_gives_it_back():
    env = wrappers.TimeLimit(Paying(None), 3)
    for given_env in (env, lambda: env, lambda: wrappers.TimeLimit(Paying(None), 3)):
        assert episodes_of(GymEnv(given_env, max_steps=7), 2)[0].costs.tolist() == [7, 7]
    assert env._max_episode_steps == 3


class OldGym(Paying):
    def step(self, action):
        return super().step(action)[:4]


class Distant(Paying):
    observation_space = spaces.Box(0, np.inf, (1,), np.float64)

    def step(self, action):
        return np.array([1e10 + action]), *super().step(action)[1:]

    def reset(self, *, seed=None, options=None):
        return np.array([1e10]), super().reset(seed=seed)[1]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (OldGym, "old Gym API"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "is a vector env"),
        (Distant, "subtract its offset"),
        (GymEnv("CartPole-v1", totals=(0, 500)), "correct env.totals"),
    ],
)
def test_check_env_and_train_refuse_alike_before_any_work(env, cause, tmp_path):
    for call in (riskrl.check_env, partial(train, risk="mean")):
        with pytest.raises(ValueError, match=cause):
            call(env)
    assert not list(tmp_path.iterdir())


class Generated(gymnasium.Env):
    """Its cost depends on the action and on what was shown, so a misplayed agent scores apart."""

    def __init__(self, observations, actions, scale, offset, source, ending):
        self.observation_space, self.action_space = observations, actions
        self.scale, self.offset, self.source, self.ending = scale, offset, source, ending
        self.rng, self.shown = np.random.default_rng(1), []
        observations.seed(0)
        self.shown = [observations.sample() for _ in range(2)]

    def uniform(self):
        own = {"np_random": self.np_random, "own": self.rng, "numpy": np.random, "random": random}
        return own[self.source].random()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.uniform() < 0.5)
        return self.shown[self.cue], {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        cost = np.sin(float(np.sum(action)) % 7 + 2 * self.cue) + self.uniform()
        reward = -(self.scale * cost + self.offset)
        over = self.uniform() < 0.4 if self.ending == "chance" else self.time == 3
        self.cue = int(self.uniform() < 0.5)
        ends = (False, over) if self.ending == "truncated" else (over, False)
        return self.shown[self.cue], np.array([reward]) if self.cue else reward, *ends, {}


@settings(max_examples=15, phases=[Phase.generate])  # each example trains, so none is shrunk
@given(
    st.sampled_from(
        [
            spaces.Discrete(5, start=20240101),
            spaces.Box(1e6, 1e6 + 9, (2, 1), np.float64),
            spaces.Dict(b=spaces.MultiBinary(3), a=spaces.Tuple([spaces.Box(-1, 1, ())])),
        ]
    ),
    st.sampled_from(
        [
            spaces.Discrete(3, start=20240101),
            spaces.MultiDiscrete([2, 3], start=[-1, 4]),
            spaces.Box(0, 9, (1,), np.uint16),
            spaces.Box(0, np.inf, (1,), np.int64),
            spaces.Box(-2, 1, (2,)),
        ]
    ),
    st.sampled_from([(1e-4, 0), (1, 1e6), (1e5, -3e5)]),
    st.sampled_from(["np_random", "own", "numpy", "random"]),
    st.sampled_from(["chance", "terminated", "truncated"]),
    st.sampled_from([1.0, np.float32(0.5)]),
)
def test_the_reported_figures_hold_in_a_plain_replay(
    observations, actions, units, source, ending, discount
):
    make = partial(Generated, observations, actions, *units, source, ending)
    agent = train(make, CVaR(0.3), learner="reinforce", eval_episodes=2000, discount=discount)
    np.random.seed(0), random.seed(0)
    totals = np.sort(play(riskrl.load(agent.folder), make(), 500, float(discount)))
    error = totals.std() / 500**0.5
    assert agent.result["mean"] == pytest.approx(totals.mean(), rel=0, abs=4.5 * error)
    assert agent.result["risk"] == pytest.approx(totals[-150:].mean(), rel=0, abs=10 * error)
