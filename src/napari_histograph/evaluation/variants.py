"""The methods that an evaluation compares: those named, times the values of any sweep."""

import re
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

from napari_histograph.errors import SettingsError
from napari_histograph.settings import COMPARABLE, Design, EvaluateSettings, Settings, resolve

_MOST = 200


def variants(method: str | Sequence[str] | None, options: dict[str, Any]) -> dict[str, Settings]:
    """By name. What a variant itself sets wins over the options, or a sweep would be of nothing."""
    design = resolve(EvaluateSettings, **options)
    common = {name: value for name, value in options.items() if name not in Design.model_fields}
    named = re.findall(r"[^,\s]+", method if isinstance(method, str) else " ".join(method or ()))
    changes: dict[str, dict[str, Any]] = {name: {"method": name} for name in named}
    if clash := set(changes) & set(design.compare):
        raise SettingsError(f"{min(clash)} names both a method and a table in the config file.")
    changes = changes | design.compare or {"": {}}
    if fixed := set(design.sweep).union(*changes.values()) - COMPARABLE:
        raise SettingsError(f"{min(fixed)} is not a setting that can differ between methods.")
    if (count := len(changes) * prod(map(len, design.sweep.values()))) > _MOST:
        raise SettingsError(f"The sweep has {count:,} methods. The most is {_MOST}.")
    methods = {}
    for (title, own), values in product(changes.items(), product(*design.sweep.values())):
        swept = dict(zip(design.sweep, values, strict=True))
        variant = resolve(Settings, **common | own | swept | split_settings(design))
        said = [f"{name}={value}" for name, value in swept.items() if name != "method" or title]
        methods[" ".join([title or variant.method, *said])] = variant
    return methods


def split_settings(design: Design) -> dict[str, Any]:
    """A split has one validation set, and so one network."""
    if design.shares is None:
        return {}
    training, validation, _ = design.shares
    return {"validation_share": validation / (training + validation), "ensemble": False}
