"""The command that trains a stored config again."""

import inspect
import re
import shlex
from collections.abc import Iterator
from typing import Any

from riskrl.config import nodes, presets
from riskrl.config.keys import CONSTRAINT_KEY
from riskrl.envs.signals import MAIN

# For each key: its group of presets, and one without parameters that a user's class can replace.
_GROUPS = {
    "env": ("env", "betting"),
    "risk": ("risk", "mean"),
    "learner": ("learner", "ppo"),
}
_USUAL = {
    "objective": "static",
    "signal": MAIN,
    "eval_episodes": None,
    "device": "auto",
    "threads": 1,
}


def command_for(config: dict[str, Any]) -> str | None:
    """None if some part has no name, as a lambda has none."""
    if re.search("'_(unnamed|array|npy|items)_'", str(config)):
        return None
    words = []
    limits = dict.fromkeys(filter(CONSTRAINT_KEY.fullmatch, config), _GROUPS["risk"])
    for key, (group, blank) in (_GROUPS | limits).items():
        if node := config[key]:
            named = {presets.preset(group, n).get("_target_"): n for n in presets.names(group)}
            name = named.get(node["_target_"])
            words += [
                f"{key}={name or blank}",
                *_settings(key, _unusual(node) if name else node),
            ]
    words += _settings("data", config["data"]) if "data" in config else []
    body = config["policy"]["body"]
    words.append(f"policy={config['policy']['head']}")
    words += _settings("policy.body", _unusual(body) if body["_target_"] == "riskrl.MLP" else body)
    for key in ("discount", "seed", "steps", *_USUAL):
        words += _settings(key, config[key]) if config[key] != _USUAL.get(key) else []
    return shlex.join(["riskrl", "train", *words])


def _unusual(node: nodes.Node) -> dict[str, Any]:
    parameters = inspect.signature(nodes.find(node["_target_"])).parameters
    usual = {name: nodes.describe(p.default) for name, p in parameters.items()}
    return {k: x for k, x in nodes.arguments(node).items() if k not in usual or x != usual[k]}


def _settings(key: str, value: Any) -> Iterator[str]:
    if not isinstance(value, dict):
        yield f"{key}={_spelt(value)}"
        return
    for name, item in value.items():
        if name != "_partial_":
            yield from _settings(f"{key}.{name}", item)


def _spelt(value: Any) -> str:
    """In the grammar of Hydra's overrides."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_spelt(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_spelt, value))}]"
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z/_][\w./:-]*", value):
        return '"' + value.replace('"', '\\"').replace("${", "\\${") + '"'
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )
