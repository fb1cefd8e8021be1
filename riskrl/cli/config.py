"""Command-line arguments to a plain config, through Hydra."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import reduce
from itertools import islice, pairwise
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from riskrl.config import presets
from riskrl.config.keys import CONSTRAINT_KEY

GROUPS = ("env", "risk", "policy", "learner", "experiment")
OVERRIDE = re.compile(r"([+~]*)([\w.@/]+)=(.*)", re.DOTALL)
# Their values are text as typed, and for the second kind also a list of such.
_TEXT_KEYS = (
    "out",
    "log",
    "data",
    "column",
    "env.prices",
    "env.train_until",
    "env.date_format",
    "signal",
)
_TEXT_LISTS = ("against", "env.columns", "env.assets", "env.confirm")
# Hydra's settings that riskrl would not obey, with the values that they must keep.
_FIXED: dict[str, Any] = {
    "run.dir": ".",
    "sweep.dir": ".",
    "sweep.subdir": "${hydra.job.num}",
    "output_subdir": None,
    "job.chdir": False,
    "job.env_set": {},
    "callbacks": {},
}

# From Python 3.14 argparse checks help texts, and refuses one of Hydra's.
argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]


class Composed(NamedTuple):
    config: DictConfig  # not yet resolved
    params: dict[str, Any]  # what a file wants swept
    launcher: str
    sweeper: str


def compose(arguments: list[str]) -> dict[str, Any] | None:
    """The resolved config, or None if a flag such as --cfg has already printed the answer."""
    if (found := composed(arguments)) is None:
        return None
    for group, name in (("launcher", found.launcher), ("sweeper", found.sweeper)):
        if name != "basic":
            raise ValueError(
                f"hydra/{group}={name} is for `riskrl sweep`; use that, or add hydra/{group}=basic"
            )
    return resolved(found.config)


def composed(arguments: list[str]) -> Composed | None:
    found = []

    def capture(config: DictConfig) -> None:
        own: Any = OmegaConf.to_container(HydraConfig.get())
        for key, usual in _FIXED.items():
            if (reduce(getitem, key.split("."), own) or None) != (usual or None):
                raise ValueError(
                    f"riskrl does not obey hydra.{key}; remove it. out= names a folder"
                )
        chosen = (own["runtime"]["choices"][f"hydra/{x}"] for x in ("launcher", "sweeper"))
        found.append(Composed(config, own["sweeper"].get("params") or {}, *chosen))

    if any(x.lstrip("+").startswith("hydra.mode=") for x in arguments):
        raise ValueError("riskrl does not obey hydra.mode; use `riskrl train` or `riskrl sweep`")
    run_hydra(capture, for_hydra(arguments))
    return found[0] if found else None


def run_hydra(task: Callable[[DictConfig], Any], arguments: list[str]) -> None:
    def main(config: DictConfig) -> Any:  # Hydra wants a plain function
        return task(config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print and exit
    original, sys.argv = sys.argv, ["riskrl", *arguments]
    try:
        hydra.main("pkg://riskrl.configs", "config", version_base="1.3")(main)()
    except (HydraException, OmegaConfBaseException) as error:
        raise _shortened(error) from error
    finally:
        sys.argv = original


def plain_overrides(arguments: list[str]) -> dict[str, Any]:
    """Keys for a command that has no config files, in the same grammar."""
    config = OmegaConf.create()
    for argument in arguments:
        if not (match := OVERRIDE.fullmatch(argument)) or "~" in match[1]:
            raise ValueError(f"expected key=value, got {argument!r}")
        value = _parsed(_spelt(match[2], match[3])).value()
        OmegaConf.update(config, match[2], value, force_add=True)
    return resolved(config)


def with_measure(arguments: list[str], node: dict[str, Any]) -> tuple[Any, list[str]]:
    """The measure that risk= names, or else `node` with any risk.KEY= set; and the other keys."""
    rest = [x for x in arguments if OVERRIDE.fullmatch(x) and not re.match(r"\+*risk[.=]", x)]
    own = [x for x in arguments if x not in rest]
    if any(x.startswith("risk=") for x in own):
        return (compose(own) or {})["risk"], rest
    return node | plain_overrides(own).get("risk", {}), rest


def is_sweep(key: str, text: str) -> bool:
    return key != "out" and (parsed := _parsed(text)) is not None and parsed.is_sweep_override()


def choices(key: str, text: str, most: int) -> list[Any] | None:
    """The values of a comma list or a range, and None for a single value."""
    if not is_sweep(key, text):
        return None
    if not ((parsed := _parsed(text)).is_choice_sweep() or parsed.is_range_sweep()):
        raise ValueError(
            f"{key}={text} lists no values; write a,b,c or range(first,stop,step), or add "
            "hydra/sweeper=optuna"
        )
    values = [_parsed(x).value() for x in islice(parsed.sweep_string_iterator(), most + 1)]
    if not values:
        raise ValueError(f"{key}={text} is empty; a range stops before its second number")
    return values


def quoted(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def resolved(config: Any) -> Any:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise _shortened(error) from error


def _parsed(text: str) -> Any:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None


def for_hydra(arguments: list[str]) -> list[str]:
    """The overrides, which Hydra wants side by side, and then its flags with their values."""
    flags: list[str] = []
    overrides: list[str] = []
    for before, argument in pairwise(["", *arguments]):
        if argument in ("-m", "--multirun"):
            raise ValueError("riskrl train does one run: use `riskrl sweep` for many")
        if match := OVERRIDE.fullmatch(argument):
            overrides.append(_override(*match.groups()))
        elif argument.startswith("-") or (before.startswith("-") and "=" not in before):
            flags += argument.split("=", 1) if argument.startswith("-") else [argument]
        elif argument.startswith("~"):
            overrides.append(argument)
        else:
            raise ValueError(f"expected key=value, got {argument!r}")
    keys = {override.lstrip("+").partition("=")[0] for override in overrides}
    if "env.id" in keys and not keys & {"env", "experiment"}:
        overrides.append("env=gym")
    elif "data" in keys and not keys & {"env", "experiment"}:
        overrides.append("~env")
    _refuse_shadowed(flags)
    return overrides + flags


def _override(prefix: str, key: str, value: str) -> str:
    """Keys are checked against the classes that take them, so here any key may be set."""
    if (
        CONSTRAINT_KEY.fullmatch(key) and value[:1] not in "[{"
    ):  # the files of risk=, under another key
        return f"{'+' * (key != 'constraint')}risk@{key}={value}"
    if key in GROUPS or key.startswith("hydra") or "~" in prefix:
        return f"{'' if key in GROUPS and prefix == '+' else prefix}{key}={value}"
    return f"++{key}={_spelt(key, value)}"


def _spelt(key: str, value: str) -> str:
    """One value, quoted where Hydra would not read it as it was meant."""
    if key in _TEXT_LISTS and (inside := re.fullmatch(r"\[([^'\"]*)\]", value)):
        return f"[{','.join(quoted(x.strip()) for x in inside[1].split(',') if x.strip())}]"
    parsed = _parsed(value)
    marks = "'\"" + "[" * (key in _TEXT_LISTS)
    if parsed is None or (key in _TEXT_KEYS + _TEXT_LISTS and value[:1] not in marks):
        return value if value == "null" else quoted(value)
    if parsed.is_sweep_override():
        raise ValueError(
            f"{key} takes one value, got {value}; write a list as [{value}], or use `riskrl sweep`"
        )
    return value


def _refuse_shadowed(flags: list[str]) -> None:
    """Hydra would silently prefer the packaged file to a user's file of the same name."""
    for flag, folder in pairwise(flags):
        if flag in ("--config-dir", "-cd"):
            for group in GROUPS:
                for name in presets.names(group):
                    if (path := Path(folder, group, f"{name}.yaml")).exists():
                        raise ValueError(f"{path} has a built-in's name and would lose; rename it")


def _shortened(error: Exception) -> ValueError:
    if isinstance(error, MissingMandatoryValue):
        return ValueError(f"{error.full_key} needs a value: add {error.full_key}=...")
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return presets.missing(group, name, list(error.options))
    return ValueError(str(error).strip().partition("\n")[0] or str(error.__cause__))
