"""Objects as plain data and back: `{"_target_": "riskrl.CVaR", "tail": 0.1}`.

Such config nodes are also read from stored runs, so `build` is narrower than Hydra's `instantiate`:
it calls no function, and constructs only measures, envs, networks and learners.
"""

import base64
import dataclasses
import importlib.util
import inspect
import io
import pkgutil
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riskrl.checks import ALPHA_ADVICE, unknown

Node = dict[str, Any]
_LARGEST_LISTED, _LARGEST_ARRAY = 100_000, 10_000_000  # numbers; between the two, it is compressed
# Values that plain data would change, each written as a node with that one key.
_TYPED: dict[str, Callable[[Any], Any]] = {
    "_tuple_": tuple,
    "_set_": set,
    "_items_": dict,
    "_path_": Path,
    "_npy_": lambda text: np.load(io.BytesIO(zlib.decompress(base64.b64decode(text)))),
}


def describe(value: Any, own: bool = True) -> Any:
    """Plain data from which `build` makes an equal value, or else a node marked `_unnamed_`.

    riskrl's `own` classes take a list for a tuple. A user's code gets back just what it was given.
    """
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple, set):
        items = [
            describe(x, own) for x in (sorted(value, key=repr) if type(value) is set else value)
        ]
        plain = type(value) is list or (own and type(value) is tuple)
        return items if plain else {f"_{type(value).__name__}_": items}
    if isinstance(value, Mapping) and not isinstance(value, defaultdict):
        if not all(isinstance(key, str | int | float | np.generic) for key in value):
            return {"_items_": [describe(list(pair), False) for pair in value.items()]}
        own = str(value.get("_target_")).startswith("riskrl.")
        return {describe(key): describe(item, own) for key, item in value.items()}
    if isinstance(value, Path):
        return {"_path_": str(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        if value.size <= _LARGEST_LISTED:
            return {"_array_": value.tolist(), "dtype": value.dtype.name}
        if value.size <= _LARGEST_ARRAY:
            np.save(buffer := io.BytesIO(), value)
            return {"_npy_": base64.b64encode(zlib.compress(buffer.getvalue(), 1)).decode()}
    elif isinstance(value, partial) and not value.args and (name := _name(value.func)):
        return describe({"_target_": name, "_partial_": True, **value.keywords})
    elif name := _name(value):
        return {"_target_": name, "_partial_": True}
    elif dataclasses.is_dataclass(value) and (name := _name(type(value))):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return describe({"_target_": name, **{field: getattr(value, field) for field in fields}})
    return {"_unnamed_": getattr(value, "__name__", type(value).__name__)}


def _name(value: Any) -> str | None:
    for module in ("riskrl", getattr(value, "__module__", None)):
        name = getattr(value, "__name__", "")
        if module and name and getattr(sys.modules.get(module), name, None) is value:
            return f"{module}.{name}"
    return None


def find(name: str) -> Any:
    """Import the class or function that a node names."""
    try:
        target = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"cannot import {name} ({error}); its module must be installed or in this folder"
        ) from None
    home = (getattr(target, "__module__", None) or "builtins").partition(".")[0]
    if not callable(target) or home in sys.stdlib_module_names:
        raise ValueError(f"_target_ {name} is not a measure, env, network or learner")
    return target


def check_keys(
    kind: str, target: Callable[..., Any], keys: Mapping[str, Any], skip: int = 0
) -> None:
    """Refuse keys that `target` does not take, and missing ones, ignoring `skip` positionals."""
    parameters = list(inspect.signature(target).parameters.values())[skip:]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if all(p.kind != p.VAR_KEYWORD for p in parameters):
        for key in keys:
            if key == "alpha" and key not in named and "tail" in named:
                raise ValueError(ALPHA_ADVICE)
            if key not in named:
                raise unknown(f"{kind} key", key, named)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in keys:
            raise ValueError(f"{kind}.{name} needs a value")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"risk": {"_target_": "riskrl.CVaR", "tail": 0.1}} -> {"risk": "CVaR", "risk.tail": 0.1}"""
    flat = {}
    for key, value in config.items():
        if key in ("_target_", "_unnamed_"):
            flat[prefix.removesuffix(".")] = value.removeprefix("riskrl.")
        elif isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None and key not in ("_partial_", "_array_", "_npy_"):
            flat[f"{prefix}{key}"] = str(value)[:200] if isinstance(value, list) else value
    return flat


def arguments(node: Node) -> dict[str, Any]:
    return {key: item for key, item in node.items() if key not in ("_target_", "_partial_")}


def with_default(node: Node, target: type) -> Node:
    return node if "_unnamed_" in node else describe(target) | node


def build(kind: str, data: Any, allowed: Callable[[type], bool], functions: bool = False) -> Any:
    """The object for `data`. Classes marked `_partial_`, and functions, are bound but not called.

    Allow `functions` only where they will be called with tensors, as a measure's are.
    """
    if isinstance(data, list):
        return [build(kind, item, allowed, functions) for item in data]
    if not isinstance(data, dict):
        return data
    if "_array_" in data:
        return np.array(data["_array_"], dtype=data["dtype"])
    for mark in data.keys() & _TYPED.keys():
        return _TYPED[mark](build(kind, data[mark], allowed, functions))
    if not data.keys() & {"_target_", "_unnamed_"}:
        return {key: build(kind, item, allowed, functions) for key, item in data.items()}

    target = find(data["_target_"]) if "_target_" in data else None
    if target and functions and not isinstance(target, type):
        return partial(target, **arguments(data)) if arguments(data) else target
    if not (isinstance(target, type) and allowed(target)):
        raise ValueError(
            f"cannot make the {kind} from the name {data.get('_target_') or data['_unnamed_']}: "
            f"name an importable class of that kind, or pass the object from Python as {kind}=..."
        )
    keywords = build(kind, arguments(data), allowed, functions)
    if data.get("_partial_"):
        return partial(target, **keywords) if keywords else target
    check_keys(kind, target, keywords)
    return target(**keywords)


def agree(stored: Any, given: Any) -> bool:
    """Whether `given` says all that `stored` says. A later version may have added keys."""
    if isinstance(stored, dict) and isinstance(given, dict):
        added = given.keys() - stored.keys() if "_target_" not in stored else ()
        return not added and all(agree(item, given.get(key)) for key, item in stored.items())
    return stored == given


def refuse_code_in(folder: Path, data: Any) -> None:
    """Raise if following the names in `data` would import a file that lies in `folder`."""
    for name in _imported_names(data):
        parts = name.replace(":", ".").split(".")
        for end in range(1, len(parts) + 1):
            module = ".".join(parts[:end])
            if module in sys.modules:
                continue
            try:
                spec = importlib.util.find_spec(module)
            except (ImportError, ValueError):
                break
            if (
                spec
                and spec.origin
                and Path(spec.origin).resolve().is_relative_to(folder.resolve())
            ):
                raise ValueError(
                    f"{spec.origin} lies inside the run, and code stored in a run is never "
                    "executed; if you trust it, move it out of the run's folder"
                )


def _imported_names(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, item in data.items():
            if isinstance(item, str) and (key == "_target_" or (key == "id" and ":" in item)):
                yield item
            yield from _imported_names(item)
    elif isinstance(data, list):
        for item in data:
            yield from _imported_names(item)
