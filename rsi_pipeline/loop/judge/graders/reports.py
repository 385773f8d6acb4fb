"""Reads the violations in a validator's report, which is SARIF, JSON or JSON Lines."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from rsi_pipeline._util.text import as_data, as_text, first_at, pick
from rsi_pipeline.core.workspace import Violation

KEYS = {
    "file": ("file", "filename", "fileName", "filePath", "path", "location.path"),
    "code": ("code", "rule", "ruleId", "rule_id", "ruleNames.0", "check_id", "check_name"),
    "line": (
        "line",
        "lineNumber",
        "line_number",
        "location.row",
        "start.line",
        "location.lines.begin",
    ),
    "message": ("message", "description", "ruleDescription", "extra.message"),
}
LISTS = ("results", "violations", "messages", "diagnostics", "issues")


def violations_in(text: str, results: str, keys: dict[Any, str]) -> list[Violation]:
    """`results` and `keys` are the validator's settings of those names."""
    whole = as_data(text)
    documents = map(json.loads, text.splitlines() or [""]) if whole is text else [whole]
    paths = KEYS | {name: (path,) for name, path in keys.items()}
    found: list[Violation] = []
    for document in documents:
        if isinstance(document, dict) and "runs" in document:
            for run in document["runs"]:
                if False in (pick(run, "invocations.*.executionSuccessful") or []):
                    raise ValueError("the run did not succeed")
                failed = (r for r in run["results"] if r.get("kind", "fail") == "fail")
                found += (_from_sarif(result, run) for result in failed)
        else:
            found += _from_json(paths, pick(document, results), "")
    return found


def _from_sarif(result: dict[str, Any], within: dict[str, Any]) -> Violation:
    place = pick(result, "locations.0.physicalLocation")
    listed = f"artifacts.{pick(place, 'artifactLocation.index')}.location.uri"
    rule = pick(within, f"tool.driver.rules.{result.get('ruleIndex')}.id")
    return Violation(
        file=unquote(pick(place, "artifactLocation.uri") or pick(within, listed) or ""),
        code=result.get("ruleId") or pick(result, "rule.id") or rule or "unnamed",
        line=pick(place, "region.startLine"),
        message=pick(result, "message.text") or "",
    )


def _from_json(paths: dict[str, Any], item: Any, file: str) -> Iterator[Violation]:
    if isinstance(item, list):
        yield from (v for each in item for v in _from_json(paths, each, file))
        return
    if not isinstance(item, dict):
        raise ValueError("set `results` to the path of its list of violations")
    found: dict[str, Any] = {name: first_at(item, among) for name, among in paths.items()}
    if inside := next(([item[key]] for key in LISTS if isinstance(item.get(key), list)), None):
        yield from _from_json(paths, inside, found["file"] or file)
    elif found["code"] or found["line"]:  # a syntax error has a line, and may have no code
        yield Violation(
            file=found["file"] or file,
            code=as_text(found["code"] or "unnamed"),
            line=found["line"],
            message=as_text(found["message"] or ""),
        )
    elif all(isinstance(value, list) for value in item.values()):  # a list for each file
        yield from (v for name, each in item.items() for v in _from_json(paths, each, name))
    else:
        raise ValueError("a violation has no code; set `keys`")
