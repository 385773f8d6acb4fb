"""The process that runs a user's grader. It imports nothing of rsi's, so it starts quickly.

It answers each line of JSON with one. The first names the function, and the others are traces.
"""

import ast
import faulthandler
import hashlib
import importlib
import inspect
import json
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

LIBRARIES = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[3]
LONGEST_TEXT = 20_000  # far more than is kept, so that this cut cannot split a private value


class Fields(SimpleNamespace):
    """A trace or a step. It notices when the function reads a field that holds a stand-in."""

    hidden: ClassVar[list[str]] = []
    was_misled: ClassVar[bool] = False

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if Fields.hidden and name not in ("history", "steps", "tool_calls"):
            text = json.dumps(value, default=lambda _: None, ensure_ascii=False)
            Fields.was_misled |= any(each in text for each in Fields.hidden)
        return value

    def __repr__(self) -> str:
        return repr(vars(self))


class Function:
    loop: Any = None

    def load(self, target: str) -> dict[str, Any]:
        place, _, name = target.rpartition(":")
        folder = Path.cwd()
        if place.endswith(".py"):
            file = Path(place).resolve(strict=True)
            folder, place = file.parent, file.stem
        sys.path.insert(0, str(folder))
        before = set(sys.modules)
        module = importlib.import_module(place)
        self.function = attrgetter(name)(module)
        inspect.signature(self.function).bind("trace")
        imported = (getattr(sys.modules[n], "__dict__", {}) for n in set(sys.modules) - before)
        files = {Path(each["__file__"]) for each in imported if each.get("__file__")}
        self.code = _code_in([Path(inspect.getfile(module)), *sorted(filter(_is_local, files))])
        return self.code

    def grade(self, fields: dict[str, Any]) -> dict[str, Any]:
        Fields.hidden, Fields.was_misled = fields.pop("hidden"), False
        for name in ("history", "steps"):
            fields[name] = [Fields(**step) for step in fields[name]]
        calls, modules = [step for step in fields["steps"] if step.kind == "tool"], len(sys.modules)
        result = self.function(Fields(**fields, tool_calls=calls))
        if inspect.isawaitable(result):
            import asyncio

            self.loop = self.loop or asyncio.new_event_loop()  # clients stay bound to one loop
            result = self.loop.run_until_complete(result)
        if len(sys.modules) != modules and digest_of(self.code["files"]) != self.code["digest"]:
            os._exit(1)  # it has just imported code of another version
        share, note = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        share = share.item() if hasattr(share, "item") else share  # NumPy's numbers and bools
        if not (share is None or (isinstance(share, int | float) and 0 <= share <= 1)):
            return {"error": f"its score is {share!r}, and must be a bool, 0 to 1, or None"}
        if not isinstance(note, str | None):
            return {"error": f"its note is of type {type(note).__name__}, and must be a string"}
        note = (note or "").strip() or f"The grader returned {share}."
        return {"share": None if share is None else float(share), "note": note}


def digest_of(files: Iterable[str | Path]) -> str:
    """It depends on neither the folder nor the line endings, which differ between machines."""
    found = []
    for file in map(Path, files):
        with suppress(OSError):
            found.append((file.name, file.read_bytes().replace(b"\r\n", b"\n")))
    return hashlib.sha256(repr(sorted(found)).encode()).hexdigest()


def _code_in(files: list[Path]) -> dict[str, Any]:
    """Adds the local modules that these files import, also from inside a function."""
    files = list(dict.fromkeys(file.resolve() for file in files))
    for file in files:  # the list grows
        with suppress(OSError, SyntaxError, ValueError):  # such as a compiled module
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    files += sorted(set(_files_of(node, file)) - set(files))
    return {"files": list(map(str, files)), "digest": digest_of(files)}


def _files_of(node: ast.Import | ast.ImportFrom, within: Path) -> Iterator[Path]:
    level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
    for root in within.parents[level - 1 : level] if level else map(Path, sys.path):
        for alias in node.names:
            parts = f"{package}.{alias.name}".split(".")
            for path in accumulate(parts, Path.joinpath, initial=root):
                files = [] if path == root else [Path(f"{path}.py"), path / "__init__.py"]
                yield from (f.resolve() for f in files if f.is_file() and _is_local(f))


def _is_local(file: Path) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return not (is_installed or any(map(file.resolve().is_relative_to, LIBRARIES)))


def _describe(error: BaseException) -> str:
    names = (f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(".py"))
    own = [frame for frame in names if _is_local(Path(frame.filename))]
    place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"


def main() -> None:
    # The function may print, read or fork. None of that may touch the pipes to rsi.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.register_at_fork(after_in_child=replies.close)
    function = Function()
    for number, line in enumerate(requests):
        seconds, request = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)  # also stops C code
        try:
            reply = function.grade(request) if number else function.load(request)
        except (Exception, SystemExit) as error:
            reply = {"error": _describe(error)}
        faulthandler.cancel_dump_traceback_later()
        reply |= {key: reply[key][:LONGEST_TEXT] for key in reply.keys() & {"note", "error"}}
        print(json.dumps(reply | {"was_misled": Fields.was_misled}), file=replies, flush=True)
    os._exit(0)  # without waiting for any threads that the function has started


if __name__ == "__main__":
    main()
