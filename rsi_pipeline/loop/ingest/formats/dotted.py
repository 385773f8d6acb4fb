"""Attributes are flat, so conventions spell lists and objects as dotted keys."""

from collections import defaultdict
from typing import Any


def under(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    start = f"{prefix}."
    return {key[len(start) :]: value for key, value in values.items() if key.startswith(start)}


def listed(values: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The items of `prefix.0.key`, `prefix.1.key` and so on. A number may be left out."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in under(values, prefix).items():
        number, _, rest = key.partition(".")
        if number.isdecimal():
            items[int(number)][rest] = value
    return [items[number] for number in sorted(items)]
