"""Writes guidance or cutoffs into a rubric's text, and leaves its comments and layout alone."""

import json
from typing import Any

import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.settings import parse_yaml
from rsi_pipeline.loop.judge.rubric import Cutoffs, Rubric
from rsi_pipeline.reviews.tuned import L2

Entry = list[str] | Cutoffs | str


def parse(text: str) -> Rubric:
    return Rubric.model_validate(parse_yaml(text))


def parses_to(text: str, rubric: Rubric) -> bool:
    try:
        return parse(text).model_dump() == rubric.model_dump()  # whatever its folder
    except (yaml.YAMLError, ValueError):
        return False


def guided(rubric: Rubric, target: str, lines: list[str]) -> Rubric:
    return _updated(rubric, target, _guidance_key(target), lines)


def rewritten(text: str, target: str, lines: list[str]) -> str:
    return _written(text, target, _guidance_key(target), lines)


def with_cutoffs(text: str, target: str, cutoffs: Cutoffs, fitted_to: str) -> str:
    return _written(_written(text, target, "cutoffs", cutoffs), target, "cutoffs_for", fitted_to)


def _guidance_key(target: str) -> str:
    return "diagnosis_guidance" if target == L2 else "guidance"


def _updated(rubric: Rubric, target: str, key: str, new: Entry) -> Rubric:
    update = {key: new}
    if target == L2:
        return rubric.model_copy(update=update)
    dimensions = [d.model_copy(update=update) if d.name == target else d for d in rubric.dimensions]
    return rubric.model_copy(update={"dimensions": dimensions})


def _written(text: str, target: str, key: str, new: Entry) -> str:
    rubric = parse(text)
    node: Any = yaml.compose(text, yaml.SafeLoader)
    if target != L2:
        dimensions = next(value for key, value in node.value if key.value == "dimensions")
        node = dimensions.value[rubric.names().index(target)]
    if parses_to(edited := _with_entry(text, node, key, new), _updated(rubric, target, key, new)):
        return edited
    raise RsiError(f"The {key} of {target} cannot be edited. Write it with no anchor or alias.")


def _with_entry(text: str, mapping: yaml.MappingNode, name: str, new: Entry) -> str:
    old = next((pair for pair in mapping.value if pair[0].value == name), None)
    # A new key goes before the last, whose start is known exactly. Where a block ends is not.
    mark = (old or mapping.value[-1])[0].start_mark
    newline = ("\r\n" if "\r\n" in text else "\n") + " " * mark.column
    if mapping.flow_style:
        key = json.dumps(name) if text[mark.index] == '"' else name
        entry, gap = f"{key}: {json.dumps(new, ensure_ascii=False)}", ", "
    elif not isinstance(new, list):
        entry, gap = f"{name}: {new if isinstance(new, dict) else json.dumps(new)}", newline
    else:
        items = [yaml.safe_dump([line], width=10**6, allow_unicode=True) for line in new]
        entry = f"{name}:" + ("".join(f"{newline}  {item.strip()}" for item in items) or " []")
        gap = newline
    if old is None:
        return text[: mark.index] + entry + gap + text[mark.index :]
    is_inline = isinstance(old[1], yaml.ScalarNode) or old[1].flow_style
    last = old[1] if is_inline else old[1].value[-1]
    last = last[1] if isinstance(last, tuple) else last  # a mapping's last value
    end = len(text[: last.end_mark.index].rstrip())
    return text[: mark.index] + entry + text[end:]
