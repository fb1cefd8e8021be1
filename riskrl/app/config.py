"""Command-line arguments to a plain config, through Hydra."""

import argparse
import os
import re
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from riskrl import presets

GROUPS = ("env", "risk", "policy", "learner", "experiment")
_OVERRIDE = re.compile(r"([+~]*)([\w.@/]+)=(.*)", re.DOTALL)
_PATH_KEYS = ("out",)

# From Python 3.14 argparse checks help texts, and refuses one of Hydra's.
argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]


def compose(arguments: list[str]) -> dict[str, Any] | None:
    """The resolved config, or None if a flag such as --cfg has already printed the answer."""
    flags, overrides = _split(arguments)
    _refuse_shadowed(flags)
    found: list[DictConfig] = []
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print and exit
    original, sys.argv = sys.argv, ["riskrl", *overrides, *flags]
    try:

        @hydra.main("pkg://riskrl.configs", "config", version_base="1.3")
        def capture(config: DictConfig) -> None:
            found.append(config)

        capture()
        return _resolved(found[0]) if found else None
    except (HydraException, OmegaConfBaseException) as error:
        raise _shortened(error) from error
    finally:
        sys.argv = original


def plain_overrides(arguments: list[str]) -> dict[str, Any]:
    for argument in arguments:
        if not _OVERRIDE.fullmatch(argument):
            raise ValueError(f"expected key=value, got {argument!r}")
    return _resolved(OmegaConf.from_dotlist(arguments))


def _resolved(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra's flags with their values, and the overrides, which Hydra wants side by side."""
    flags: list[str] = []
    overrides: list[str] = []
    for before, argument in pairwise(["", *arguments]):
        if argument in ("-m", "--multirun"):
            raise ValueError("riskrl train does one run: call it once for each")
        if match := _OVERRIDE.fullmatch(argument):
            overrides.append(_for_hydra(*match.groups()))
        elif argument.startswith("-") or (before.startswith("-") and "=" not in before):
            flags += argument.split("=", 1) if argument.startswith("-") else [argument]
        elif argument.startswith("~"):
            overrides.append(argument)
        else:
            raise ValueError(f"expected key=value, got {argument!r}")
    keys = {override.lstrip("+").partition("=")[0] for override in overrides}
    if "env.id" in keys and not keys & {"env", "experiment"}:
        overrides.append("env=gym")
    return flags, overrides


def _for_hydra(prefix: str, key: str, value: str) -> str:
    """Keys are checked against the classes that take them, so here any key may be set."""
    if key == "constraint":  # the same files as for risk=, placed under another key
        return f"risk@constraint={value}"
    if key in GROUPS or key.startswith("hydra") or "~" in prefix:
        return f"{'' if key in GROUPS and prefix == '+' else prefix}{key}={value}"
    try:
        parsed = OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        parsed = None
    if parsed is None or (key in _PATH_KEYS and value[:1] not in "'\"" and value != "null"):
        value = QuotedString(value, Quote.single).with_quotes()
    elif parsed.is_sweep_override():
        raise ValueError(f"{key} takes one value, got {value}; write a list as [{value}]")
    return f"++{key}={value}"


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
