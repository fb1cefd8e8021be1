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


def sb3(env, envs, **settings):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    return PPO("MlpPolicy", make_vec_env(env, envs, seed=0), device="cpu", seed=0, **settings)


def sb3_rate(envs, steps):
    model = sb3("CartPole-v1", envs, n_steps=128, batch_size=32 * envs, n_epochs=4)
    start = time.perf_counter()
    model.learn(steps)
    return model.num_timesteps / (time.perf_counter() - start)


def torchrl_rate(envs, steps):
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
    optimiser, batches = torch.optim.Adam(loss.parameters(), 3e-4), steps // (128 * envs)
    start = time.perf_counter()
    for _ in range(batches):
        with torch.no_grad():
            data = advantage(env.rollout(128, actor, break_when_any_done=False)).reshape(-1)
        for _ in range(4):
            for picks in torch.randperm(len(data)).chunk(4):
                terms = loss(data[picks])
                optimiser.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                optimiser.step()
    return batches * 128 * envs / (time.perf_counter() - start)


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
