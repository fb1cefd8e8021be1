"""The packaged YAML files, which give names such as `cvar` and `betting` their meaning."""

from importlib.resources import files
from typing import Any

import yaml

from riskrl.checks import unknown

_ADVICE = {
    "mean_sd": "mean_sd is ambiguous: use mean_std (the standard deviation, which also shuns "
    "gains) or mean_semideviation (only costs above the mean)",
}


def names(group: str) -> list[str]:
    entries = (entry.name for entry in (files("riskrl.configs") / group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in entries if name.endswith(".yaml"))


def missing(group: str, name: str, choices: list[str]) -> ValueError:
    return ValueError(_ADVICE[name]) if name in _ADVICE else unknown(group, name, choices)


def preset(group: str, name: str) -> dict[str, Any]:
    if name not in names(group):
        raise missing(group, name, names(group))
    return yaml.safe_load((files("riskrl.configs") / group / f"{name}.yaml").read_bytes()) or {}


def complete(group: str, name: str) -> bool:
    """Whether the preset works without a value from the user."""
    return "???" not in (files("riskrl.configs") / group / f"{name}.yaml").read_text("utf-8")
