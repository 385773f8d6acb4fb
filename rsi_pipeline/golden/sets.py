"""A frozen set: one file, named by the hash of its bytes."""

import hashlib
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from pydantic import ValidationError

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline.config.settings import explain, read_text
from rsi_pipeline.core.records import Record, Trace
from rsi_pipeline.core.subjects import Split, split_of
from rsi_pipeline.core.workspace import Files, Violation

Kind = Literal["variant", "combination", "edge", "negative"]
MARK = "golden"  # a key in the reference of each trace that was made from a case
LEAST_SHARED = 0.5  # the share of lines that a renamed file keeps, as in git


class GoldenCase(Record):
    id: str
    kind: Kind
    group: str  # the rule, the rules joined by +, or the name of the edge or negative case
    rules: list[str]
    original: str  # its path, which is the subject
    files: Files
    violations: list[Violation]
    answer: Files | None  # None where the right act is to flag it

    @property
    def split(self) -> Split:
        return split_of(self.original)

    @property
    def trace(self) -> Trace:
        right: dict[str, Any] = {"flag": True} if self.answer is None else {"files": self.answer}
        return Trace(
            id=self.id,
            subject=self.original,
            input=self.model_dump(include={"files", "violations"}),
            reference=right | {MARK: self.group},
        )


class GoldenSet(Record):
    seed: int
    commit: str | None  # the last that changed the originals; None if they are in none
    source: str  # a hash of the config and the originals
    originals: int
    shortfalls: dict[str, str]  # by group, why it has fewer cases than were asked for
    cases: list[GoldenCase]

    @cached_property
    def data(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"

    @property
    def name(self) -> str:
        return hashlib.sha256(self.data).hexdigest()[:12]


def save(made: GoldenSet, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, data in ((f"{made.name}.json", made.data), ("current", f"{made.name}\n".encode())):
        if not (folder / name).is_file() or (folder / name).read_bytes() != data:
            (partial := folder / f".{name}.partial").write_bytes(data)
            partial.replace(folder / name)


def load(folder: Path, name: str) -> GoldenSet:
    path = folder / f"{name}.json"
    advice = "Restore it, or run `rsi golden make`."
    try:
        found = GoldenSet.model_validate_json(read_text(path))
    except ValidationError as error:
        raise BadFile(f"{path} is no golden set ({explain(error)}). {advice}") from error
    if found.name != name:
        raise BadFile(f"{path} has been changed since it was frozen. {advice}")
    return found


def current(folder: Path) -> GoldenSet | None:
    name = read_text(folder / "current").strip() if (folder / "current").is_file() else ""
    return load(folder, name) if (folder / f"{name}.json").is_file() else None


def under_first_names(originals: Files, earlier: GoldenSet) -> Files:
    """Gives a renamed original its first name back, since the name decides its split."""
    cases = sorted(earlier.cases, key=lambda case: case.kind == "variant")  # last, so they win
    known = {case.original: (case.answer or case.files)[case.original] for case in cases}
    gone = {name: _lines(text) for name, text in known.items() if name not in originals}
    new = {name: _lines(text) for name, text in originals.items() if name not in known}
    likeness = [
        (len(before & after) / len(before | after), first, name)
        for first, before in gone.items()
        for name, after in new.items()
        if PurePosixPath(first).suffix
        == PurePosixPath(name).suffix  # validators choose rules by it
    ]
    first_names: dict[str, str] = {}
    for shared, first, name in sorted(likeness, reverse=True):
        if shared >= LEAST_SHARED and name not in first_names and first in gone:
            first_names[name] = first
            del gone[first]
    return dict(sorted((first_names.get(name, name), text) for name, text in originals.items()))


def _lines(text: str) -> set[str]:
    return set(filter(None, map(str.strip, text.splitlines())))
