"""Settling how a trained policy is played, on episodes that are used for nothing else."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from riskrl.agent import Agent, Plan
from riskrl.evaluation import estimate
from riskrl.policies.policy import Policy
from riskrl.problem import Problem
from riskrl.rollout import play
from riskrl.seeding import Stream, seeded


class Trials:
    """Plays rival plans on the same random draws, and counts the env steps."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.env_steps = problem, 0

    def totals(self, policy: Policy, plans: Sequence[Plan], count: int) -> Tensor:
        """[plans, count]"""
        seed, runs = int(torch.randint(2**62, (), device="cpu")), []
        for plan in plans:
            with seeded(seed, Stream.SELECTION):
                contexts = plan.draw(count, self.problem.device)
                runs.append(play(self.problem, policy, contexts, plan.greedy))
        self.env_steps += sum(run.env_steps for run in runs)
        return torch.stack([run.totals for run in runs])

    def race(self, policy: Policy, plans: Sequence[Plan], episodes: int) -> Plan:
        """The plan of least risk, by successive halving. Ties go to the earlier plan."""
        rounds = (len(plans) - 1).bit_length()
        totals = torch.zeros(len(plans), 0, dtype=torch.float64, device=self.problem.device)
        for _ in range(rounds):
            count = math.ceil(episodes / rounds / len(plans))
            totals = torch.cat([totals, self.totals(policy, plans, count)], 1)
            best = self.problem.risk(totals).argsort(stable=True)[: (len(plans) + 1) // 2].sort()[0]
            plans, totals = [plans[i] for i in best.tolist()], totals[best]
        return plans[0]

    def greedy_or_random(self, policy: Policy, plan: Plan, episodes: int) -> Plan:
        """Greedy, unless sampling is clearly better: a greedy policy can walk into a wall."""
        plans = [replace(plan, greedy=True), replace(plan, greedy=False)]
        totals = self.totals(policy, plans, max(2, episodes // 2))
        greedy, random = (estimate(self.problem.risk, row) for row in totals)
        return plans[greedy.interval()[0] > random.interval()[1]]

    def unless_beaten(self, agent: Agent, rivals: Sequence[Agent], count: int) -> Agent:
        """`agent`, unless a rival's whole interval beats it."""
        players = [agent, *rivals]
        found = [
            estimate(self.problem.risk, self.totals(x.policy, [x.plan], count)[0]) for x in players
        ]
        best = min(range(len(found)), key=lambda i: found[i].interval()[1])
        clearly = not found[best].thin and found[best].interval()[1] < found[0].value
        return players[best] if clearly else agent
