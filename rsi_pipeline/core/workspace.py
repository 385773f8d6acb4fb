"""Tasks on files.

The input holds `files` by name, and the `violations` to fix. The output holds the `files` that
changed, with null for one that was deleted. The reference holds the original `files`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rsi_pipeline._util.errors import CallFailed
from rsi_pipeline._util.text import as_data, digest, one_line, pick
from rsi_pipeline.core.prompts import diff
from rsi_pipeline.core.records import Record, Trace

LARGEST_FILE = 5_000_000  # bytes that are read back

Files = dict[str, str]


class Violation(Record):
    file: str
    code: str
    line: int | None = None
    message: str = ""

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return f"{self.code} in {place}" + (f": {self.message}" if self.message else "")


_VIOLATIONS = TypeAdapter(list[Violation])


def files_in(value: Any) -> Files | None:
    files = pick(value, "files")
    is_files = isinstance(files, dict) and all(isinstance(text, str) for text in files.values())
    return files if is_files else None


def targets(trace: Trace) -> list[Violation]:
    try:
        return _VIOLATIONS.validate_python(pick(trace.input, "violations"))
    except ValidationError:
        return []


def files_after(trace: Trace) -> Files:
    changed = pick(trace.output, "files")
    files = (files_in(trace.input) or {}) | (changed if isinstance(changed, dict) else {})
    return {name: text for name, text in files.items() if isinstance(text, str)}


def original(trace: Trace) -> Files | None:
    before, wanted = files_in(trace.input), files_in(trace.reference)
    return None if before is None or wanted is None else before | wanted


def changes(before: Files, after: Files) -> dict[str, str | None]:
    names = sorted({*before, *after})
    return {name: after.get(name) for name in names if before.get(name) != after.get(name)}


def with_diffs(trace: Trace) -> Trace:
    """The trace with diffs, which are easier to read than three copies of each file."""
    if (before := files_in(trace.input)) is None:
        return trace

    def shown(value: Any, after: Files | None) -> Any:
        rest = as_data(value) if isinstance(as_data(value), dict) else {"answer": value}
        rest = {key: item for key, item in rest.items() if key != "files"}
        if after is None:
            return rest
        made = (diff(before.get(n, ""), t or "", n) for n, t in changes(before, after).items())
        return rest | {"diff": "".join(made) or "(no change)"}

    return trace.but(
        input=shown(trace.input, None) or trace.input,
        output=trace.output and shown(trace.output, files_after(trace)),
        reference=trace.reference and shown(trace.reference, original(trace)),
    )


@contextmanager
def laid_out(files: Mapping[str, str]) -> Iterator[Path]:
    """A temporary folder with these files. Their names are untrusted, and must stay inside it."""
    with TemporaryDirectory(prefix="rsi-") as scratch:
        folder = Path(scratch).resolve()
        for name, text in files.items():
            try:
                if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
                    raise ValueError
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(text.encode(errors="replace"))
            except (OSError, ValueError):
                raise CallFailed(f"{one_line(name)} cannot be written in a folder") from None
        yield folder


def read_back(folder: Path) -> Files:
    """A link is not followed: it could bring any file of this machine into a trace."""

    def text(path: Path) -> str:
        if path.is_symlink():
            return "(a link)"
        if (size := path.stat().st_size) > LARGEST_FILE:
            return f"({size:,} bytes)"
        data = path.read_bytes()
        return f"(binary {digest(data.hex())})" if b"\0" in data else data.decode(errors="replace")

    found = sorted(path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {path.relative_to(folder).as_posix(): text(path) for path in found}
