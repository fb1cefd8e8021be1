"""The `riskrl` program. Heavy imports wait for the command that needs them."""

import argparse
import os
import signal
import sys
import traceback
import warnings
from pathlib import Path

import riskrl
from riskrl.interrupts import Stopped

_EXAMPLES = """examples:
  riskrl train env=betting risk=cvar risk.tail=0.2
  riskrl solve env=betting risk=cvar risk.tail=0.2
  riskrl train env=gym env.id=CartPole-v1 risk=mean steps=2e5 out=runs/pole
  riskrl resume runs/pole steps=4e5
"""
_TRAIN_HELP = """Train, score on fresh episodes, and print a summary.

keys:
  env=NAME, env=gym env.id=ID   the problem; `riskrl list` shows the names
  risk=NAME risk.tail=0.1       the measure to minimise, and its parameters
  constraint=NAME constraint.limit=X   optional: keep a second measure at most X
  policy=NAME, learner=NAME     optional: picked from the env
  experiment=NAME               a named preset
  seed, steps, eval_episodes, discount, device, threads, out

Hydra's flags work: --cfg job prints the config, --config-dir DIR adds your own files.
"""
_SOLVE_HELP = """Print the exact optimum of a finite problem.

It takes train's keys env, risk and discount, and objective=static or objective=nested.
With --json it prints one JSON object and nothing else.
"""


def _train(arguments: list[str]) -> None:
    from riskrl.app.config import compose

    if (config := compose(arguments)) is not None:
        riskrl.train(**config)


def _resume(arguments: list[str]) -> None:
    from riskrl.app.config import plain_overrides

    if not arguments:
        raise ValueError("name the run's folder: riskrl resume RUN")
    riskrl.resume(arguments[0], **plain_overrides(arguments[1:]))


def _solve(arguments: list[str]) -> None:
    from riskrl.app.config import compose
    from riskrl.app.solving import show

    if (
        config := compose([argument for argument in arguments if argument != "--json"])
    ) is not None:
        show(config, as_json="--json" in arguments)


def _list(arguments: list[str]) -> None:
    from riskrl.app.listing import show

    if arguments:
        raise ValueError("riskrl list takes no arguments")
    show()


_COMMANDS = {
    "train": (_train, "[key=value ...]", _TRAIN_HELP),
    "resume": (_resume, "RUN [steps=N]", "Continue a stopped run, or extend it to N steps."),
    "solve": (_solve, "[key=value ...] [--json]", _SOLVE_HELP),
    "list": (_list, "", "Show the measures, envs, policies, learners and experiments."),
}


def _parser() -> argparse.ArgumentParser:
    plain = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "riskrl", description=riskrl.__doc__, epilog=_EXAMPLES, formatter_class=plain
    )
    parser.add_argument("--version", action="version", version=riskrl.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, usage, text) in _COMMANDS.items():
        commands.add_parser(
            name,
            help=text.partition("\n")[0],
            usage=f"riskrl {name} {usage}",
            description=text,
            formatter_class=plain,
        )
    return parser


def _explain(error: Exception) -> str:
    """Our own errors read as they are. Others, such as an env's, get their kind and place."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(frame.filename).is_relative_to(Path(riskrl.__file__).parent)
    if isinstance(error, OSError) or (ours and isinstance(error, ValueError | RuntimeError)):
        return str(error)
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(error).__name__}: {error} ({place}; RISKRL_DEBUG=1 shows the call stack)"


def main() -> None:
    known, arguments = _parser().parse_known_args()
    sys.path.append(str(Path.cwd()))  # users' envs, measures and networks
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        _COMMANDS[known.command][0](arguments)
    except KeyboardInterrupt as stop:
        print(f"riskrl: {str(stop) or 'interrupted'}", file=sys.stderr)
        sys.exit(128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("RISKRL_DEBUG"):
            raise
        sys.exit(f"riskrl: error: {_explain(error)}")
