"""The descriptions of tools and of their parameters, in any provider's form of a schema."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from more_itertools import map_reduce

from rsi_pipeline.core.records import Rewording

Steps = tuple[str | int, ...]
NAMED = ("properties", "$defs", "definitions")
DATA = ("default", "examples", "enum", "const")


def paths_in(tools: Any) -> dict[str, Steps]:
    """Where each description is, by its place. A place that has two is left out."""
    found = map_reduce(_walk(tools, (), ()), lambda each: each[0], lambda each: each[1])
    return {place: paths[0] for place, paths in found.items() if not paths[1:]}


def descriptions_in(tools: Any) -> dict[str, str]:
    return {place: reduce(getitem, path, tools) for place, path in paths_in(tools).items()}


def reworded(tools: Any, rewordings: Iterable[Rewording]) -> Any:
    """A description that is not the one that was reworded stays as it is."""
    if not (rewordings := list(rewordings)):
        return tools
    tools, paths = deepcopy(tools), paths_in(tools)
    for place, old, new in rewordings:
        holder = reduce(getitem, paths[place][:-1], tools) if place in paths else {}
        if holder.get("description") == old:
            holder["description"] = new
    return tools


def _walk(value: Any, path: Steps, names: tuple[str, ...]) -> Iterator[tuple[str, Steps]]:
    if isinstance(value, list):
        for number, item in enumerate(value):
            yield from _walk(item, (*path, number), names)
    if not isinstance(value, dict):
        return
    if not names and isinstance(value.get("name"), str):
        names = (value["name"],)
    for key, item in value.items():
        if key == "description" and names and isinstance(item, str) and item.strip():
            yield ".".join(names), (*path, key)
        elif key in NAMED and isinstance(item, dict):
            for name, inner in item.items():
                yield from _walk(inner, (*path, key, name), (*names, name))
        elif key not in DATA:
            yield from _walk(item, (*path, key), (*names, key) if key == "items" else names)
