"""Runs a validator on files, and reads its report."""

import json
import os
import posixpath
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rsi_pipeline._util.errors import CallFailed, RsiError
from rsi_pipeline._util.text import as_data, as_text, first_at, one_line, pick
from rsi_pipeline.core.workspace import Files, Violation, laid_out
from rsi_pipeline.loop.judge.rules import Validator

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


def is_checked(validator: Validator, name: str) -> bool:
    """A hidden file may be the validator's own settings, with which an agent could silence it."""
    return fnmatchcase(name, validator.include) and "/." not in f"/{posixpath.normpath(name)}"


def report(validator: Validator, files: Files) -> list[Violation]:
    """Raises CallFailed where the validator gives no report."""
    given = {name: text for name, text in files.items() if is_checked(validator, name)}
    if not given:
        return []
    names = [f"./{name}" for name in given]  # or a name could pass for an option
    command = validator.placed(validator.command)
    command = [w for word in command for w in (names if word == "{files}" else [word])]
    with laid_out(given) as folder:
        done = run(validator, command, folder, "command")
    text = done.stdout.strip() or done.stderr.strip()
    if not (done.stdout.strip() or done.returncode) and as_data(text) is text:
        return []
    try:
        found = [v for document in _documents(text) for v in _violations(validator, document)]
    except (ValueError, TypeError, KeyError) as error:
        said = one_line(str(error) if done.stdout.strip() else text or "nothing")
        raise CallFailed(
            f"it exited with {done.returncode}, and no SARIF or JSON ({said})"
        ) from None
    if done.returncode and not found:
        raise CallFailed(f"it exited with {done.returncode}, and named no violation")
    only = next(iter(given)) if len(given) == 1 else ""
    return [v.but(file=_relative(v.file or only, folder)) for v in found]


def run(
    validator: Validator, command: list[str], folder: Path, setting: str
) -> "subprocess.CompletedProcess[str]":
    """A program that was installed beside rsi is found, though that folder is not on the path."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=validator.timeout_seconds,
        )
    except subprocess.TimeoutExpired:
        raise CallFailed(f"it took over {validator.timeout_seconds:g} seconds") from None
    except OSError as error:
        raise RsiError(
            f"The validator {command[0]} cannot start: {error.strerror}. "
            f"Install it, or mend `{setting}`."
        ) from error


def _documents(text: str) -> list[Any]:
    if (document := as_data(text)) is not text:
        return [document]
    return [json.loads(line) for line in text.splitlines() or [""]]


def _violations(validator: Validator, document: Any) -> Iterator[Violation]:
    if isinstance(document, dict) and "runs" in document:
        for each in document["runs"]:
            if False in (pick(each, "invocations.*.executionSuccessful") or []):
                raise ValueError("the run did not succeed")
            results = (r for r in each["results"] if r.get("kind", "fail") == "fail")
            yield from (_from_sarif(result, each) for result in results)
    else:
        yield from _from_json(validator, pick(document, validator.results), "")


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


def _from_json(validator: Validator, item: Any, file: str) -> Iterator[Violation]:
    if isinstance(item, list):
        yield from (v for each in item for v in _from_json(validator, each, file))
        return
    if not isinstance(item, dict):
        raise ValueError("set `results` to the path of its list of violations")
    own: dict[Any, str] = validator.keys
    paths = {name: [own[name]] if name in own else usual for name, usual in KEYS.items()}
    found: dict[str, Any] = {name: first_at(item, among) for name, among in paths.items()}
    if inside := next(([item[key]] for key in LISTS if isinstance(item.get(key), list)), None):
        yield from _from_json(validator, inside, found["file"] or file)
    elif found["code"] or found["line"]:  # a syntax error has a line, and may have no code
        yield Violation(
            file=found["file"] or file,
            code=as_text(found["code"] or "unnamed"),
            line=found["line"],
            message=as_text(found["message"] or ""),
        )
    elif all(isinstance(value, list) for value in item.values()):  # a list for each file
        yield from (v for name, each in item.items() for v in _from_json(validator, each, name))
    else:
        raise ValueError("a violation has no code; set `keys`")


def _relative(name: str, folder: Path) -> str:
    return posixpath.normpath(name.rpartition(f"{folder}/")[2])
