"""Command-line arguments to a plain config, through Hydra."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from riskrl.config import presets

GROUPS = ("env", "risk", "policy", "learner", "experiment")
OVERRIDE = re.compile(r"([+~]*)([\w.@/]+)=(.*)", re.DOTALL)
_TEXT_KEYS = ("out", "against", "column", "env.prices", "env.train_until", "env.date_format")

# From Python 3.14 argparse checks help texts, and refuses one of Hydra's.
argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]


def compose(arguments: list[str]) -> dict[str, Any] | None:
    """The resolved config, or None if a flag such as --cfg has already printed the answer."""
    found = composed(arguments)
    return found and resolved(found[0])


def composed(arguments: list[str]) -> tuple[DictConfig, dict[str, Any]] | None:
    """The same before it is resolved, and the lists that a preset wants swept."""
    flags, overrides = _split(arguments)
    _refuse_shadowed(flags)
    found = []

    def capture(config: DictConfig) -> None:
        found.append((config, dict(HydraConfig.get().sweeper.params or {})))

    run_hydra(capture, [*overrides, *flags])
    return found[0] if found else None


def run_hydra(task: Callable[[DictConfig], None], arguments: list[str]) -> None:
    def main(config: DictConfig) -> None:  # Hydra wants a plain function
        task(config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise, rather than print and exit
    original, sys.argv = sys.argv, ["riskrl", *arguments]
    try:
        hydra.main("pkg://riskrl.configs", "config", version_base="1.3")(main)()
    except (HydraException, OmegaConfBaseException) as error:
        raise _shortened(error) from error
    finally:
        sys.argv = original


def plain_overrides(arguments: list[str]) -> dict[str, Any]:
    for argument in arguments:
        if not OVERRIDE.fullmatch(argument):
            raise ValueError(f"expected key=value, got {argument!r}")
    config, texts = OmegaConf.create(), {}
    for key, _, value in (argument.lstrip("+").partition("=") for argument in arguments):
        if key in _TEXT_KEYS and value[:1] not in "'\"[":
            texts[key] = value
        else:
            config.merge_with_dotlist([f"{key}={value}"])
    for key, value in texts.items():
        OmegaConf.update(config, key, value.replace("${", r"\${"))
    return resolved(config)


def with_measure(arguments: list[str], node: dict[str, Any]) -> tuple[Any, list[str]]:
    """The measure that risk= names, or else `node` with any risk.KEY= set; and the other keys."""
    rest = [x for x in arguments if OVERRIDE.fullmatch(x) and not re.match(r"\+*risk[.=]", x)]
    own = [x for x in arguments if x not in rest]
    if any(x.startswith("risk=") for x in own):
        return (compose(own) or {})["risk"], rest
    return node | plain_overrides(own).get("risk", {}), rest


def choices(key: str, text: str, most: int) -> list[Any] | None:
    """The values of a comma list or a range, and None for a single value."""
    parsed = _parsed(text)
    if key == "out" or parsed is None or not parsed.is_sweep_override():
        return None
    if not (parsed.is_choice_sweep() or parsed.is_range_sweep()):
        raise ValueError(f"{key}={text} lists no values; write a,b,c or range(first,stop,step)")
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


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra's flags with their values, and the overrides, which Hydra wants side by side."""
    flags: list[str] = []
    overrides: list[str] = []
    for before, argument in pairwise(["", *arguments]):
        if argument in ("-m", "--multirun"):
            raise ValueError("riskrl train does one run: use `riskrl sweep` for many")
        if match := OVERRIDE.fullmatch(argument):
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
    parsed = _parsed(value)
    if parsed is None or (key in _TEXT_KEYS and value[:1] not in "'\"" and value != "null"):
        value = quoted(value)
    elif parsed.is_sweep_override():
        raise ValueError(
            f"{key} takes one value, got {value}; write a list as [{value}], or use `riskrl sweep`"
        )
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
