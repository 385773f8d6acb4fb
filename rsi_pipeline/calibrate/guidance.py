"""Writes guidance or cutoffs into a rubric's text, and leaves its comments and layout alone."""

import json
from typing import Any

import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.settings import parse_yaml
from rsi_pipeline.loop.judge.rubric import Cutoffs, Rubric
from rsi_pipeline.reviews.tuned import L2


def parse(text: str) -> Rubric:
    return Rubric.model_validate(parse_yaml(text))


def parses_to(text: str, rubric: Rubric) -> bool:
    try:
        return parse(text).model_dump() == rubric.model_dump()  # whatever its folder
    except (yaml.YAMLError, ValueError):
        return False


def guided(rubric: Rubric, target: str, new: list[str] | Cutoffs) -> Rubric:
    update = {_key(target, new): new}
    if target == L2:
        return rubric.model_copy(update=update)
    dimensions = [d.model_copy(update=update) if d.name == target else d for d in rubric.dimensions]
    return rubric.model_copy(update={"dimensions": dimensions})


def rewritten(text: str, target: str, new: list[str] | Cutoffs) -> str:
    rubric, key = parse(text), _key(target, new)
    node: Any = yaml.compose(text, yaml.SafeLoader)
    if target != L2:
        dimensions = next(value for key, value in node.value if key.value == "dimensions")
        node = dimensions.value[rubric.names().index(target)]
    if parses_to(edited := _with_entry(text, node, key, new), guided(rubric, target, new)):
        return edited
    raise RsiError(f"The {key} of {target} cannot be edited. Write it with no anchor or alias.")


def _key(target: str, new: list[str] | Cutoffs) -> str:
    if isinstance(new, dict):
        return "cutoffs"
    return "diagnosis_guidance" if target == L2 else "guidance"


def _with_entry(text: str, mapping: yaml.MappingNode, name: str, new: list[str] | Cutoffs) -> str:
    old = next((pair for pair in mapping.value if pair[0].value == name), None)
    # A new key goes before the last, whose start is known exactly. Where a block ends is not.
    mark = (old or mapping.value[-1])[0].start_mark
    newline = ("\r\n" if "\r\n" in text else "\n") + " " * mark.column
    if mapping.flow_style:
        key = json.dumps(name) if text[mark.index] == '"' else name
        entry, gap = f"{key}: {json.dumps(new, ensure_ascii=False)}", ", "
    elif isinstance(new, dict):
        entry, gap = f"{name}: {new}", newline
    else:
        items = [yaml.safe_dump([line], width=10**6, allow_unicode=True) for line in new]
        entry = f"{name}:" + ("".join(f"{newline}  {item.strip()}" for item in items) or " []")
        gap = newline
    if old is None:
        return text[: mark.index] + entry + gap + text[mark.index :]
    last = old[1] if old[1].flow_style else old[1].value[-1]
    last = last[1] if isinstance(last, tuple) else last  # a mapping's last value
    end = len(text[: last.end_mark.index].rstrip())
    return text[: mark.index] + entry + text[end:]
