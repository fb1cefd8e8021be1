"""The one loop: collect and update, log and save on schedule, then select and score a policy."""

import math
import shlex
import time
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import torch

from riskrl.collectors.logs import LogSource
from riskrl.collectors.source import EnvSource
from riskrl.config.keys import constraint_key
from riskrl.envs.logged import LoggedEnv
from riskrl.evaluation.bounds.estimates import quantiles
from riskrl.evaluation.evaluate import default_episodes
from riskrl.evaluation.final import score_run
from riskrl.evaluation.offline import score_log
from riskrl.learners.base import NEUTRAL, BaseLearner, Update, iterate
from riskrl.policies.agent import Agent
from riskrl.seeding import Stream, seeded
from riskrl.training import store
from riskrl.training.interrupts import Stopped, held_signals
from riskrl.training.loggers import Logger, dispensable, logging_to
from riskrl.training.selection import select_policy

_SAVE_SECONDS, _SAVE_SHARE = 2.0, 0.02  # between checkpoints; and the most of the time they take
_LOG_POINTS = 200
_WILD = 1e16  # a sum of squared weights that no sound network reaches
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass
class Progress:
    updates: int = 0
    env_steps: int = 0
    seconds: float = 0.0
    cut: int = 0
    episode_length: float = 1.0
    largest_batch: int = 0
    bounded: bool = True  # whether all totals have kept to the env's declared range
    episodes: int = 0
    paid: list[float] = field(default_factory=list)  # the sum of their totals, for each signal
    history: list[dict[str, float]] = field(default_factory=list)


class Trainer:
    """Takes a run from its newest checkpoint, if it has one, to its result."""

    def __init__(self, learner: BaseLearner, run: store.Run, config: dict[str, Any]) -> None:
        self.learner, self.run, self.config = learner, run, config
        self.progress, problem = Progress(), learner.problem
        if checkpoint := run.checkpoint():
            self.progress = Progress(**checkpoint["progress"])
            if checkpoint["format"] == store.FORMAT:
                learner.load_state_dict(checkpoint["learner"])
            else:
                agent = Agent.from_data(checkpoint["agent"], learner.policy.body)
                learner.start_from(agent, checkpoint["learner"], self.progress.env_steps)
        elif run.has(store.AGENT):
            raise ValueError(
                f"{run.folder} has no checkpoint to go on from, so its agent is kept as it is; "
                "score it with `riskrl evaluate`, or train a new run"
            )
        done = self.progress.episodes
        self.source = LogSource(problem, done) if problem.log else EnvSource(problem)
        self._started = time.perf_counter() - self.progress.seconds

    def fit(self, quiet: bool, kept: Agent | None = None) -> None:
        """A `kept` agent is scored again, instead of the one that the trials choose."""
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
        # batch's tensors come from fresh pages, which costs up to a third of the run.
        torch.empty(30 << 20, dtype=torch.uint8, device="cpu")
        with logging_to(self.run.folder, self.config, self.progress.env_steps, quiet) as logger:
            self._train(logger)
            self._finish(logger, kept)

    def _train(self, logger: Logger) -> None:
        progress, steps, due = self.progress, self.config["steps"], -math.inf
        with held_signals() as signals:
            while progress.env_steps < steps:
                began, before = time.perf_counter(), progress.env_steps
                update = self._step()
                self._count(update)
                if before == 0 or progress.env_steps * _LOG_POINTS // steps > (
                    before * _LOG_POINTS // steps
                ):
                    self._log(logger, update, time.perf_counter() - began)
                stopping = bool(signals)  # read once: a signal after this line waits a turn
                if stopping or progress.env_steps >= steps or began > due:
                    saving = time.perf_counter()
                    logger.flush()
                    self._save()
                    now = time.perf_counter()
                    due = now + max(_SAVE_SECONDS, (now - saving) / _SAVE_SHARE)
                if stopping:
                    break
        if signals:
            raise Stopped(
                f"stopped and saved after {progress.env_steps:,} steps; continue with "
                f"`riskrl resume {shlex.quote(str(self.run.folder))}`",
                signals[0],
            )

    def _step(self) -> Update:
        progress, metrics = self.progress, {}
        try:
            with seeded(self.config["seed"], Stream.TRAINING, progress.updates):
                update = iterate(self.learner, self.source, progress.env_steps)
            metrics = update.metrics
            return update
        finally:  # also after an error, of which this may be the true cause
            size = sum(weights.detach().square().sum() for weights in self.learner.parameters())
            if not (size < _WILD and math.isfinite(sum(metrics.values()))):
                raise ValueError(
                    f"training diverged after {progress.env_steps:,} steps; train again with a "
                    "lower learner.rate, and check a measure of your own with riskrl.check_risk"
                )

    def _count(self, update: Update) -> None:
        progress, episodes = self.progress, update.played
        progress.updates += 1
        progress.env_steps += update.env_steps
        progress.cut += episodes.cut
        progress.bounded &= self.learner.problem.within_support(episodes.signals)
        progress.episodes += len(episodes.costs)
        sums = zip_longest(progress.paid, episodes.signals.sum(1).tolist(), fillvalue=0.0)
        progress.paid = [before + now for before, now in sums]
        progress.largest_batch = max(progress.largest_batch, len(episodes.costs))
        # A running mean, since a run's last batch may hold only a few episodes.
        pace = max(0.3, 1 / progress.updates)
        length = episodes.env_steps / len(episodes.costs)
        progress.episode_length += pace * (length - progress.episode_length)

    def _log(self, logger: Logger, update: Update, seconds: float) -> None:
        costs, progress = update.played.costs, self.progress
        marks = quantiles(costs, torch.tensor(_QUANTILES, device="cpu")).tolist()
        scalars = {
            "train/risk": self.learner.problem.risk(costs).item(),
            "train/mean": costs.mean().item(),
            **{f"quantile/{level:.2f}": x for level, x in zip(_QUANTILES, marks, strict=True)},
            "episodes/length": progress.episode_length,
            "episodes/cut_share": update.played.cut / len(costs),
            **update.metrics,
        }
        for i, constraint in enumerate(self.learner.problem.constraints):
            key, totals = constraint_key(i), update.played.signals[1 + i]
            scalars[f"{key}/risk"] = constraint.risk(totals).item()
            scalars[f"{key}/mean"] = totals.mean().item()
        progress.history.append({"env_steps": progress.env_steps, **scalars})
        speed = {"speed/steps_per_second": update.env_steps / seconds}
        logger.log(progress.env_steps, scalars | speed, costs, "train")

    def _save(self) -> None:
        self.progress.seconds = time.perf_counter() - self._started
        checkpoint = {
            "learner": self.learner.state_dict(),
            "agent": self.learner.agent().to_data(),
            "progress": vars(self.progress),
        }
        self.run.save_checkpoint(self.progress.updates, checkpoint)

    def _finish(self, logger: Logger, kept: Agent | None) -> None:
        run, progress, learner = self.run, self.progress, self.learner
        problem, seed = replace(learner.problem, bounded=progress.bounded), self.config["seed"]
        if "nested" not in learner.objectives:  # it took the problem because the two agree
            problem = replace(problem, objective="static")
        with seeded(seed, Stream.SELECTION):
            source, candidates = EnvSource(problem), learner.candidates()
            agent, name, neutral = select_policy(
                source, candidates, learner.trial_steps(), progress.episode_length
            )
            findings = learner.findings()
        if kept:
            agent, name = kept, (run.read_json(store.RESULT) or {}).get("selected", name)
            agent.policy.to(problem.device)
        with seeded(seed, Stream.EVALUATION):
            count = self.config["eval_episodes"] or default_episodes(
                problem, progress.episode_length
            )
            rivals = {NEUTRAL: neutral} if neutral else {}
            batch = progress.largest_batch if learner.batched else 0
            if isinstance(problem.env, LoggedEnv):
                result, scores = score_log(problem, *learner.estimates())
            else:
                result, scores = score_run(problem, agent, count, rivals, batch, findings)
        result |= {
            "read": problem.env.account,
            "selected": name,
            "neutral": scores.baselines[0] if rivals else None,
            "env_steps": progress.env_steps,
            "selection_steps": source.env_steps,
            "incurred": {
                signal: {"training": trained, "episodes": progress.episodes, "trials": tried}
                for signal, trained, tried in zip(
                    problem.signals, progress.paid, source.paid.tolist(), strict=False
                )
                if not problem.log
            },
            "logged_steps": problem.log and min(len(problem.log.batch), progress.env_steps),
            "cut_in_training": progress.cut,
            "seconds": time.perf_counter() - self._started,
        }
        curves = {
            "history": progress.history,
            "costs": scores.sketch,
            "tail": problem.risk.deciding_tail,
        }
        curves |= {"neutral": scores.sketches.get(NEUTRAL)} | learner.curves()

        # result.json goes first and comes back last: it never describes another agent.
        (run.folder / store.RESULT).unlink(missing_ok=True)
        if not kept:
            run.write_tensors(store.AGENT, {"agent": agent.to_data()})
        run.write_json(store.CURVES, curves)
        run.write_json(store.RESULT, result)

        scalars = {f"final/{x}": result[x] for x in ("risk", "mean") if result[x] is not None}
        logger.log(progress.env_steps, scalars, scores.costs, "final")
        with dispensable("Drawing the plots"):
            from riskrl.report.plots import draw_run  # Matplotlib would delay the first update

            for name, picture in draw_run(result, curves).items():
                run.write(f"{store.PLOTS}/{name}.png", picture)
