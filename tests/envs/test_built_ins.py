import gymnasium
import pytest
import torch
from gymnasium.utils.env_checker import check_env as gymnasium_check

import riskrl
from riskrl.envs.base import draw_noise
from riskrl.envs.registry import built_in_ids
from riskrl.training.build import make_env
from tests.toys import CoinThenGamble, Scripted


@pytest.mark.parametrize("env_id", built_in_ids())
def test_built_ins_pass_both_checkers(env_id):
    assert riskrl.check_env(make_env(env_id)) is None
    gymnasium_check(gymnasium.make(env_id).unwrapped, skip_render_check=True)


def test_three_assets_have_their_closed_form_tails():
    env, count = riskrl.ThreeAssets(), 400_000
    noise = draw_noise(env, count, torch.device("cpu"))
    for asset, expected, tolerance in [(0, 0.7550, 0.01), (1, 6.5299, 0.06), (2, -1.0353, 0.001)]:
        _, cost, _ = env.step(env.reset(noise), torch.full((count,), asset), noise)
        assert riskrl.CVaR(0.1)(cost).item() == pytest.approx(expected, abs=tolerance)


def test_the_gymnasium_view_refuses_actions_outside_the_space():
    for split, action in [(False, 3), (True, [0.5, 0.6, 0.0])]:
        env = gymnasium.make("riskrl/ThreeAssets-v0", split=split)
        env.reset(seed=0)
        with pytest.raises(ValueError, match=r"outside|sum to 1"):
            env.step(action)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda s, a, u: (s, u, None), r"cost as a tensor \[n\]"),
        (lambda s, a, u: (s, u[:, 0] * torch.nan, None), "NaN"),
        (lambda s, a, u: (s, torch.randn(len(s)), None), "repeat"),
        (lambda s, a, u: (s.add_(1), u[:, 0], None), "in place"),
        (lambda s, a, u: (s + 5, u[:, 0], None), "outside"),
        (lambda s, a, u: (s, u[:, 0], u[:, 0]), "booleans"),
    ],
)
def test_check_env_names_a_tensor_envs_fault(step, cause):
    env = CoinThenGamble()
    env.step = step
    with pytest.raises(ValueError, match=cause):
        riskrl.check_env(env)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan_reward", "NaN"),
        ("nan_observation", "NaN"),
        ("shape", "shape"),
    ],
)
def test_check_env_names_a_gymnasium_envs_fault(fault, cause):
    with pytest.raises(ValueError, match=cause):
        riskrl.check_env(Scripted(fault=fault))
