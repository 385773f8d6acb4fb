"""What happens to a tool call in a rerun."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from rsi_pipeline._util.text import as_data
from rsi_pipeline.core.records import Step

Mode = Literal["replay", "live", "simulate"]


def mode_of(name: str, modes: Mapping[str, Mode]) -> Mode:
    """The most specific pattern decides. Between equals, and with none, the tool does not run."""
    fitting = [
        (pattern == name, len(re.sub(r"[*?]|\[.*?\]", "", pattern)), mode != "live", mode)
        for pattern, mode in modes.items()
        if fnmatchcase(name, pattern)
    ]
    return max(fitting)[-1] if fitting else "replay"


def tidied(arguments: Any) -> Any:
    """Equal for arguments that differ only in spacing, or in the order of their keys."""
    value = as_data(arguments)
    if isinstance(value, dict):
        return {key: tidied(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(tidied, value))
    return re.sub(r"\B | \B", "", " ".join(value.split())) if isinstance(value, str) else value


def is_same_call(first: Step, second: Step) -> bool:
    if first.name != second.name:
        return False
    return bool(tidied(first.arguments or {}) == tidied(second.arguments or {}))


def not_yet_made(recorded: list[Step], made: list[Step]) -> list[Step]:
    """A repeated call gets its next recorded result. The last of each stays for further ones."""
    left = list(recorded)
    for call in made:
        same = [each for each in left if is_same_call(each, call)]
        if same[1:]:
            left.remove(same[0])
    return left
