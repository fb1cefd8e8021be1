"""The peers' side of scripts/speed.py. As a program it is a user's Stable-Baselines3 script."""

import sys
import time

import gymnasium
import numpy as np
import torch

# Short batches and many epochs suit CartPole; the lake's rare reward needs larger batches.
TUNED = {
    "CartPole-v1": {
        "n_steps": 32,
        "batch_size": 256,
        "n_epochs": 10,
        "learning_rate": 1e-3,
        "gamma": 0.98,
        "gae_lambda": 0.8,
    },
    "FrozenLake-v1": {
        "n_steps": 128,
        "batch_size": 256,
        "n_epochs": 4,
        "learning_rate": 1e-3,
        "ent_coef": 0.01,
    },
}
TUNED["Sailing-v0"] = TUNED["CartPole-v1"] | {"n_steps": 64, "n_epochs": 4}
# The best of six settings that were tried.
BETTING = {
    "n_steps": 96,
    "batch_size": 1536,
    "n_epochs": 4,
    "learning_rate": 5e-3,
    "gamma": 1,
    "gae_lambda": 0,
    "ent_coef": 0.03,
    "policy_kwargs": {"activation_fn": torch.nn.ReLU},
}


class Sailing(gymnasium.Env):
    """A user's own env: hold a boat near 0 in a gusty wind, paying for each push."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed = self.np_random.normal(), 0.0
        return np.array([self.place, self.speed], np.float32), {}

    def step(self, action):
        push = int(action) - 1
        self.speed = 0.8 * self.speed + 0.2 * push + 0.1 * self.np_random.normal()
        self.place += self.speed
        reward = -min(abs(self.place), 3) - 0.1 * abs(push)
        return np.array([self.place, self.speed], np.float32), reward, False, False, {}


gymnasium.register("Sailing-v0", Sailing, max_episode_steps=40)


def sb3(env, envs, seed=0, **settings):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    return PPO("MlpPolicy", make_vec_env(env, envs, seed=seed), device="cpu", seed=seed, **settings)


def sb3_rate(envs, length, steps):
    model = sb3("CartPole-v1", envs, n_steps=length, batch_size=32 * envs, n_epochs=4)
    start = time.perf_counter()
    model.learn(steps)
    return model.num_timesteps / (time.perf_counter() - start)


def torchrl_rate(envs, length, steps):
    from tensordict.nn import TensorDictModule
    from torchrl.envs import GymWrapper
    from torchrl.modules import MLP, OneHotCategorical, ProbabilisticActor, ValueOperator
    from torchrl.objectives import ClipPPOLoss
    from torchrl.objectives.value import GAE

    env = GymWrapper(
        gymnasium.make_vec(
            "CartPole-v1",
            envs,
            vectorization_mode="sync",
            vector_kwargs={"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP},
        )
    )
    logits = TensorDictModule(MLP(4, 2, num_cells=[64, 64]), ["observation"], ["logits"])
    actor = ProbabilisticActor(
        logits, ["logits"], distribution_class=OneHotCategorical, return_log_prob=True
    )
    critic = ValueOperator(MLP(4, 1, num_cells=[64, 64]), ["observation"])
    loss, advantage = ClipPPOLoss(actor, critic), GAE(gamma=0.99, lmbda=0.95, value_network=critic)
    optimiser, batches = torch.optim.Adam(loss.parameters(), 3e-4), steps // (length * envs)
    start = time.perf_counter()
    for _ in range(batches):
        with torch.no_grad():
            data = advantage(env.rollout(length, actor, break_when_any_done=False)).reshape(-1)
        for _ in range(4):
            for picks in torch.randperm(len(data)).split(32 * envs):
                terms = loss(data[picks])
                optimiser.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                optimiser.step()
    return batches * length * envs / (time.perf_counter() - start)


class Shortfall(gymnasium.Env):
    """The betting game in plain Python, rewarded for staying above the best threshold."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(9)

    def __init__(self, goal):
        self.goal = goal

    @staticmethod
    def seen(wealth, time):
        return np.stack([np.arcsinh(wealth / 4 - 5), 0 * wealth + time / 2 - 1], -1).astype(
            np.float32
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wealth, self.time = 16.0, 0
        return self.seen(self.wealth, 0), {}

    def step(self, action):
        before = min(self.wealth, self.goal)
        self.wealth *= 1 + action / 8 * (1 if self.np_random.random() < 0.8 else -1)
        self.time += 1
        reward = (min(self.wealth, self.goal) - before) / 4
        return self.seen(self.wealth, self.time), reward, self.time == 6, False, {}


def pfhedge_tuned():
    """Its seconds, and the CVaR that it reaches."""
    from pfhedge.instruments import BrownianStock, EuropeanOption
    from pfhedge.nn import ExpectedShortfall, Hedger, MultiLayerPerceptron

    torch.manual_seed(0)
    option = EuropeanOption(BrownianStock(cost=1e-3))
    features = ["log_moneyness", "time_to_maturity", "volatility", "prev_hedge"]
    hedger = Hedger(MultiLayerPerceptron(4, 1), features, ExpectedShortfall(0.1))
    optimiser = torch.optim.Adam(hedger.parameters(), 1e-2)
    start = time.perf_counter()
    hedger.fit(
        option, n_epochs=800, n_paths=1000, optimizer=optimiser, verbose=False, validation=False
    )
    seconds = time.perf_counter() - start
    return seconds, hedger.compute_loss(option, n_paths=200_000, enable_grad=False).item()


if __name__ == "__main__":
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    model = sb3(sys.argv[1], 8, **TUNED[sys.argv[1]]).learn(int(sys.argv[2]))
    print(evaluate_policy(model, model.get_env(), 200)[0])
