"""Proximal policy optimisation for static risk, in branches that trial episodes judge."""

from typing import Any

from torch import nn

from riskrl.checks import number, whole
from riskrl.collectors.source import EnvSource
from riskrl.data.batch import Batch
from riskrl.learners.base import Candidate, Learner
from riskrl.learners.batches import BatchSize
from riskrl.learners.ppo import tuning
from riskrl.learners.ppo.branch import Branch, Settings
from riskrl.learners.ppo.cautious import CautiousBranch, is_short
from riskrl.learners.ppo.early import EarlyPolicy
from riskrl.learners.ppo.neutral import NeutralBranch
from riskrl.learners.ppo.penalised import PenalisedBranch
from riskrl.objectives.steering import GREEDY_SHARE
from riskrl.policies.actor import Actor
from riskrl.policies.agent import Agent
from riskrl.policies.policy import Policy
from riskrl.problem import Problem


class PPO(Learner):
    """Clipped policy steps with a critic, over a range of budgets. The default for static risk.

    It trains for the mean, then for the risk from scratch, then for the risk from the mean's
    policy. A policy that is cautious too early never finds a skill, and one that is cautious too
    late may be past a cliff, so neither start suits every problem.

    docs/learners.md describes the settings. Those left at None follow from the env and the data.
    """

    constrained, batched = True, True

    def __init__(
        self,
        problem: Problem,
        policy: Policy,
        *,
        rate: float = 0.005,
        batch: int | None = None,
        epochs: int | None = None,
        minibatches: int | None = None,
        clip: float = 0.2,
        trace: float | None = None,
        entropy: float = 0.15,
        novelty: float = 0.3,
        optimizer: Any = None,
    ) -> None:
        super().__init__(problem, policy)
        self.batch = None if batch is None else whole("learner.batch", batch)
        settings = Settings(
            number("learner.rate", rate, "(0, inf)"),
            None if epochs is None else whole("learner.epochs", epochs),
            None if minibatches is None else whole("learner.minibatches", minibatches),
            number("learner.clip", clip, "(0, inf)"),
            None if trace is None else number("learner.trace", trace, "[0, 1]"),
            number("learner.entropy", entropy, "[0, inf)"),
            number("learner.novelty", novelty, "[0, inf)"),
            optimizer,
        )
        self.size = BatchSize(problem, policy.size)
        self.neutral = NeutralBranch(problem, policy, settings)
        self.shares: dict[Branch, float] = {self.neutral: 1.0}
        self.early = EarlyPolicy(policy, "cautious and early")
        self.priced = self.within = None
        if len(set(problem.signals)) > 1:
            self.priced = PenalisedBranch(problem, policy, settings)
            self.shares = {self.neutral: tuning.UNPRICED_STEPS, self.priced: 1.0}
            self.within = EarlyPolicy(policy, f"{self.priced.name}, earlier")
        self.cautious = nn.ModuleList()
        if problem.constraints or not problem.risk.linear:
            for warm in (False, True):
                self.cautious.append(branch := CautiousBranch(warm, problem, policy, settings))
                self.shares[branch] = _share_of_steps(problem, warm)

    def default_steps(self) -> int:
        """The mean's branch gets those of a run for the mean, and so repeats that run."""
        problem, length = self.problem, self.problem.horizon
        if problem.cuts:  # the env names no length, so measure it
            length = EnvSource(problem).play(self.neutral.actor(4), 4).env_steps // 4
        if problem.env.branches:
            usual = min(4_000_000, 400_000 * length**2 * round(self.policy.head.trust))
            usual *= self.size.scale
        else:  # short episodes run many side by side, which makes their steps cheap
            usual = min(1_000_000, 100_000 * length) if length <= 50 else 600_000
        return round(usual * sum(self.shares.values()))

    def behaviour(self, progress: float) -> tuple[Actor, int]:
        branch = self._current()
        steps = self._steps_of(branch)
        if isinstance(branch, CautiousBranch):
            usual = max(steps / tuning.CAUTIOUS_UPDATES, min(1024, steps / 16))
            usual = min(usual, tuning.MOST_BATCH * self.size.scale)
        else:
            usual = max(steps / 300, min(2048, steps / 16))
            if self.problem.env.branches:  # in smaller batches, an update's fixed costs would rule
                usual = max(usual, min(8192, steps / 100))
        if not branch.env_steps:  # its episodes will not be as long as the last branch's
            origin = self.priced or self.neutral
            self.size.length.fill_(origin.length if branch.warm else self.problem.horizon)
            if isinstance(branch, CautiousBranch) and branch.warm:
                branch.continue_from(origin)
        least = max(8, min(32, self.size.episodes(steps / 120)))  # side by side, steps are cheaper
        left = min(self.steps_left(progress), steps - int(branch.env_steps))
        count = self.size.batch(self.batch or usual, 0 if self.batch else least, left)
        return branch.actor(count), count

    def update(self, batch: Batch, progress: float) -> dict[str, float]:
        branch = self._current()
        own = self._progress(branch)
        if safe := branch.steer(batch, own):
            (self.within if self.within and branch is self.priced else self.early).keep(safe)
        metrics = branch.update(batch, own)
        cold = isinstance(branch, CautiousBranch) and not branch.warm
        if cold and own < tuning.EARLY <= self._progress(branch) and not self.early.candidates():
            self.early.keep(branch.candidate())
        self.size.observe(batch)
        if isinstance(branch, CautiousBranch) and self._progress(branch) == 1:
            branch.buffer.clear()
        return metrics | {"policy/branch": list(self.shares).index(branch)}

    def agent(self) -> Agent:
        branch = self._trained()[-1]
        return Agent(branch.policy, branch.plan(), self.problem.discount)

    def candidates(self) -> list[Candidate]:
        copies = [x for kept in (self.early, self.within) if kept for x in kept.candidates()]
        return [branch.candidate() for branch in self._trained()] + copies

    def trial_steps(self) -> float:
        if not self.cautious:  # only to see whether sampling beats the greedy policy
            return min(self.steps / 20, 200_000)
        # Playing a tensor env costs a small part of learning from it.
        if self.problem.env.branches:
            return min(tuning.TENSOR_TRIALS * self.steps, tuning.MOST_TRIAL_STEPS)
        # Long episodes need a larger share before the trials hold a few rare disasters.
        in_tail, (least, most) = tuning.TRIAL_TAIL, tuning.GYM_TRIALS
        if self.problem.constraints:  # their margins shrink with the root of this number
            in_tail, (least, most) = tuning.LIMITED_TRIAL_TAIL, tuning.LIMITED_GYM_TRIALS
        wanted = min(
            in_tail * float(self.size.length) / min(self.problem.tail_shares), tuning.MOST_WANTED
        )
        return min(max(wanted, least * self.steps), most * self.steps)

    def start_from(self, agent: Agent, state: dict[str, Any], env_steps: int) -> None:
        """The stored policy becomes one branch, and gets all remaining steps."""
        branch = list(self.shares)[-2 if self.cautious else 0]
        branch.policy.load_state_dict(agent.policy.state_dict())
        branch.env_steps.fill_(env_steps)
        branch.inherited.fill_(1)
        if isinstance(branch, CautiousBranch):
            branch.objective.start_at(agent.plan.contexts[0])
            branch.seeking.fill_(False)

    def _steps_of(self, branch: Branch) -> int:
        if branch.inherited:
            return self.steps
        return max(1, round(self.steps * self.shares[branch] / sum(self.shares.values())))

    def _progress(self, branch: Branch) -> float:
        return min(1.0, float(branch.env_steps) / self._steps_of(branch))

    def _current(self) -> Branch:
        """The first that has not had its share of the steps."""
        branches = [x for x in self.shares if x.inherited] or list(self.shares)
        return next((x for x in branches if self._progress(x) < 1), branches[-1])

    def _trained(self) -> list[Branch]:
        return [branch for branch in self.shares if branch.env_steps] or [self.neutral]


def _share_of_steps(problem: Problem, warm: bool) -> float:
    """Of a cautious branch, for each step of the mean's."""
    share = tuning.WARM_STEPS if warm else tuning.COLD_STEPS
    if not problem.env.branches:  # its steps are few, so the greedy episodes come on top
        return share / (1 - GREEDY_SHARE * bool(problem.constraints))
    # Short episodes of a tensor env are cheap, and their fine boundaries take many to learn.
    return tuning.SHORT_COLD_STEPS if is_short(problem) and not warm else share
