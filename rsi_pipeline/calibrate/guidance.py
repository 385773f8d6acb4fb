"""Writes guidance into a rubric's text, and leaves its comments and layout as they are."""

import json
from typing import Any

import yaml

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.settings import parse_yaml
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.reviews.tuned import L2


def parse(text: str) -> Rubric:
    return Rubric.model_validate(parse_yaml(text))


def parses_to(text: str, rubric: Rubric) -> bool:
    try:
        return parse(text).model_dump() == rubric.model_dump()  # whatever its folder
    except (yaml.YAMLError, ValueError):
        return False


def guided(rubric: Rubric, target: str, lines: list[str]) -> Rubric:
    if target == L2:
        return rubric.model_copy(update={"diagnosis_guidance": lines})
    dimensions = [
        d.model_copy(update={"guidance": lines}) if d.name == target else d
        for d in rubric.dimensions
    ]
    return rubric.model_copy(update={"dimensions": dimensions})


def rewritten(text: str, target: str, lines: list[str]) -> str:
    rubric = parse(text)
    node: Any = yaml.compose(text, yaml.SafeLoader)
    if target != L2:
        dimensions = next(value for key, value in node.value if key.value == "dimensions")
        node = dimensions.value[rubric.names().index(target)]
    new = _with_list(text, node, "diagnosis_guidance" if target == L2 else "guidance", lines)
    if parses_to(new, guided(rubric, target, lines)):
        return new
    raise RsiError(f"The guidance of {target} cannot be edited. Write it with no anchor or alias.")


def _with_list(text: str, mapping: yaml.MappingNode, name: str, lines: list[str]) -> str:
    old = next((pair for pair in mapping.value if pair[0].value == name), None)
    # A new key goes before the last, whose start is known exactly. Where a block ends is not.
    mark = (old or mapping.value[-1])[0].start_mark
    newline = ("\r\n" if "\r\n" in text else "\n") + " " * mark.column
    if mapping.flow_style:
        key = json.dumps(name) if text[mark.index] == '"' else name
        entry, gap = f"{key}: {json.dumps(lines, ensure_ascii=False)}", ", "
    else:
        items = [yaml.safe_dump([line], width=10**6, allow_unicode=True) for line in lines]
        entry = f"{name}:" + ("".join(f"{newline}  {item.strip()}" for item in items) or " []")
        gap = newline
    if old is None:
        return text[: mark.index] + entry + gap + text[mark.index :]
    last = old[1] if old[1].flow_style else old[1].value[-1]
    end = len(text[: last.end_mark.index].rstrip())
    return text[: mark.index] + entry + text[end:]
