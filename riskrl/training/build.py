"""From what the user gave (names, nodes or objects) to a learner and the config to store."""

import inspect
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import torch
from torch.optim import Optimizer

from riskrl.checks import whole
from riskrl.collectors.source import EnvSource
from riskrl.config import nodes, presets
from riskrl.config.keys import constraint_key
from riskrl.data.log import REWARDS, Log, read_log
from riskrl.data.spaces import require_spaces
from riskrl.envs.base import Env
from riskrl.envs.builtin.arms import ArmsEnv
from riskrl.envs.check import require_playable
from riskrl.envs.gym_adapter import GymEnv
from riskrl.envs.gym_view import GymView
from riskrl.envs.logged import LoggedEnv
from riskrl.envs.registry import built_in_ids
from riskrl.envs.signals import MAIN
from riskrl.evaluation.baselines import RANDOM, baselines_of
from riskrl.learners.base import BaseLearner, Unfit, policy_for
from riskrl.policies.agent import build_body
from riskrl.policies.mlp import MLP
from riskrl.policies.policy import Policy
from riskrl.problem import Constraint, Problem, require_signal
from riskrl.risk.base import Risk, as_risk
from riskrl.risk.influence import influence
from riskrl.seeding import Stream, seeded
from riskrl.training import constraints, inputs
from riskrl.training.devices import on_faster_device, pick_device

MOST_EPISODES = 10_000_000
_TRIAL_EPISODES = 16  # that a declared range of costs is checked on


@dataclass
class Settings:
    """The keys of a run's config. docs/commands.md says what each means."""

    env: Any = None
    risk: Any = None
    policy: Any = "auto"
    learner: Any = "auto"
    constraint: Any = None
    objective: str = "static"
    signal: str = MAIN
    discount: float | None = None
    seed: int = 0
    steps: int | None = None
    eval_episodes: int | None = None
    device: str = "auto"
    threads: int = 1
    out: Any = None
    data: Any = None
    files: dict[str, str] | None = None  # fingerprints of those that the run reads

    def __post_init__(self) -> None:
        self.seed = whole("seed", self.seed, 0)
        self.threads = whole("threads", self.threads, 1, 1024)
        if self.steps is not None:
            self.steps = whole("steps", self.steps)
        if self.eval_episodes is not None:
            self.eval_episodes = whole("eval_episodes", self.eval_episodes, 2, MOST_EPISODES)
        self.constraint, self.signal = constraints.listed(self.constraint), str(self.signal)
        self.out = None if self.out is None else str(self.out)
        self.data = None if self.data is None else str(self.data)
        if self.risk is None or (self.env is None and self.data is None):
            raise ValueError("a run needs a risk, and an env or data")


def build(settings: Settings) -> tuple[BaseLearner, dict[str, Any]]:
    """Check everything and build it. The config has every default filled in."""
    device = pick_device(settings.device)
    policy = {"head": settings.policy} if isinstance(settings.policy, str) else settings.policy
    nodes.check_keys("policy", make_policy, policy, skip=1)
    with seeded(settings.seed, Stream.SET_UP):
        risk = make_risk("risk", settings.risk)
        log = read_log(settings.data) if settings.env is None else None
        env = LoggedEnv(settings.data, log) if log else make_env(settings.env)
        env = env.for_head(policy.get("head", "auto"))
        require_spaces(env, env)
        discount = env.discount if settings.discount is None else settings.discount
        node = None if log else _node(env, settings.env)
        # Before the env is first played, which may write to them.
        files = inputs.fingerprints([settings.data, None if _is_built_in(env) else node])
        limits = make_constraints(settings.constraint, env)
        problem = Problem(env, risk, discount, device, limits, settings.objective, settings.signal)
        if settings.data:
            problem = replace(problem, log=_log_for(problem, settings.data, log))
        for measure in problem.measures:
            _require_gradient(measure)
        network = make_policy(problem, **policy)
        if not (log or _is_built_in(env)):
            _vet(problem)
        written = inputs.changed(files)
        files = {name: digest for name, digest in files.items() if name not in written}
        default = default_learner(problem)
        factory = learner_factory(settings.learner, default)
        if settings.device == "auto" and getattr(factory.func, "batched", False):
            problem = on_faster_device(problem, network, settings.steps or 0)
        try:
            learner = factory(problem, network.to(problem.device)).to(problem.device)
        except Unfit as reason:
            name = getattr(factory.func, "__name__", "the learner")
            raise ValueError(f"{name} {reason}; use learner={default}") from None
        logged = len(problem.log.batch) if problem.log else 0
        learner.steps = settings.steps or max(learner.default_steps(), logged)
    config = vars(settings) | {
        "env": node,
        "risk": _node(risk, settings.risk),
        "constraint": None,
        **{
            constraint_key(i): _limit_node(i, limits[i], x, env)
            for i, x in enumerate(settings.constraint)
        },
        "policy": {"head": network.head_name, "body": nodes.describe(network.body)},
        "learner": nodes.describe(factory),
        "discount": float(discount),
        "steps": learner.steps,
    }
    del config["files"], config["data"]
    return learner, config | {k: x for k, x in (("data", settings.data), ("files", files)) if x}


def _log_for(problem: Problem, path: str, read: Log | None) -> Log:
    """With the problem's signals. One that was `read` before has only the main one."""
    env, columns = problem.env, [REWARDS if x == MAIN else x for x in problem.signals]
    log = read if read and columns == [REWARDS] else read_log(path, columns, env)
    limit, longest = env.horizon or env.max_steps, int(log.batch.time.max()) + 1
    if limit and (longest > limit or (longest < limit and log.timed_out)):
        raise ValueError(
            f"the longest episode in {path} has {longest:,} steps, but those of {env} have up to "
            f"{limit:,}; give the env the log's length, or leave the env out"
        )
    return log


def _is_built_in(env: Env) -> bool:
    return type(env.source).__module__.startswith("riskrl.envs.builtin") and "step" not in vars(env)


def _vet(problem: Problem) -> None:
    """Try a user's env as training will play it."""
    env = problem.env
    require_playable(env, problem.device)
    for signal in problem.signals:
        require_signal(env, signal)
    support = problem.support if MAIN in problem.signals else None
    if support or set(problem.signals) != {MAIN}:  # a signal may be missing from some steps
        played = EnvSource(problem).play(baselines_of(env)[RANDOM], _TRIAL_EPISODES).signals
        if support and not problem.within_support(played):
            totals = played[problem.signals.index(MAIN)]
            key = "env.totals" if isinstance(env, GymEnv) else "its cost_range"
            raise ValueError(
                f"{env} had total costs from {totals.min():g} to {totals.max():g}, beyond "
                f"({support[0]:g}, {support[1]:g}); correct {key}. A cost is minus the reward"
            )


def make_risk(kind: str, given: Any) -> Risk:
    if isinstance(given, str):
        given = presets.preset("risk", given)
    if isinstance(given, dict):
        given = nodes.build(kind, given, _is_measure, functions=True)
    risk = as_risk(given)
    try:  # a measure that cannot be called should fail now, not after a batch of episodes
        risk(torch.linspace(0.5, 1, 6, dtype=torch.float64, device="cpu").view(2, 3))
    except TypeError as error:
        raise ValueError(f"{kind} must be callable with (costs, weights): {error}") from error
    return risk


def _require_gradient(risk: Risk) -> None:
    costs = torch.linspace(0.5, 1, 10_000, dtype=torch.float64, device="cpu")
    known = risk.shortfall() is not None or risk.exceedance() is not None
    if not known and not influence(risk.smoothed(len(costs)), costs).any():
        raise ValueError(
            f"the measure {risk} has no gradient in its weights, so nothing could be learnt; "
            "take its expectations as (weights * values).sum(-1), and see riskrl.check_risk"
        )


def make_constraints(given: list[Any], env: Env) -> tuple[Constraint, ...]:
    parts = (constraints.parts_of(constraint_key(i), x, env) for i, x in enumerate(given))
    return tuple(
        Constraint(make_risk("constraint", x), limit, signal) for x, limit, signal in parts
    )


def _is_measure(target: type) -> bool:
    """Whether instances are called with a curve's one argument or a measure's two."""
    call = getattr(target, "forward", None) or vars(target).get("__call__")
    if issubclass(target, Risk) or not inspect.isfunction(call):
        return issubclass(target, Risk) or any(map(_is_measure, target.__bases__))
    return call.__code__.co_argcount in (2, 3)


def _is_env(target: type) -> bool:
    return issubclass(target, Env | gymnasium.Env)


def make_env(given: Any) -> Env:
    if isinstance(given, str):
        name = built_in_ids().get(given, given)
        if name in built_in_ids().values():
            given = presets.preset("env", name)
    if isinstance(given, dict):
        given = nodes.build("env", given, _is_env)
    if isinstance(given, type) and issubclass(given, Env):
        given = given()
    if type(given) is GymView:
        given = given.source
    return given if isinstance(given, Env) else GymEnv(given)


def make_policy(problem: Problem, head: str = "auto", body: Any = None) -> Policy:
    if isinstance(body, torch.nn.Module):
        raise ValueError(
            "pass the body's class, not an instance: it is called with the number of inputs, "
            "once for the policy and once for any critic"
        )
    if body is None or isinstance(body, dict):
        body = build_body(nodes.with_default(body or {}, MLP))
        if isinstance(body, partial):
            nodes.check_keys("policy.body", body.func, body.keywords, skip=1)
    return policy_for(problem, head, body)


def default_learner(problem: Problem) -> str:
    if isinstance(problem.env.source, ArmsEnv) and not problem.constraints:
        return "thompson"
    if problem.objective == "nested":
        return "actor_critic"
    if problem.log:
        return "distributional"
    return "pathwise" if problem.env.differentiable else "ppo"


def learner_factory(given: Any, default: str) -> partial[BaseLearner]:
    """The learner's class with all its settings bound, defaults included."""
    if isinstance(given, str):
        given = presets.preset("learner", given)
    if isinstance(given, dict):
        named = given.keys() & {"_target_", "_unnamed_"}
        node = ({} if named else presets.preset("learner", default)) | given | {"_partial_": True}
        given = nodes.build(
            "learner", node, lambda target: issubclass(target, BaseLearner | Optimizer)
        )
    target, chosen = (given.func, given.keywords) if isinstance(given, partial) else (given, {})
    if not (isinstance(target, type) and issubclass(target, BaseLearner)):
        raise ValueError(f"learner must be a name or a Learner class, got {given!r}")
    nodes.check_keys("learner", target, chosen, skip=2)
    parameters = list(inspect.signature(target).parameters.values())[2:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return partial(target, **(defaults | chosen))


def _limit_node(index: int, built: Constraint, given: Any, env: Env) -> nodes.Node:
    measure = constraints.parts_of(constraint_key(index), given, env)[0]
    return _node(built.risk, measure) | {"limit": built.limit, "signal": built.signal}


def _node(built: Any, given: Any) -> nodes.Node:
    """A built-in's fields include its defaults. For a user's class, their own node is safest."""
    if isinstance(given, dict) and not given.get("_target_", "").startswith("riskrl."):
        return nodes.describe(given)
    if isinstance(given, type) and isinstance(built, given):
        return nodes.describe(given)
    return nodes.describe(built)
