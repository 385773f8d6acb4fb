"""An original's name is its subject, so a renamed one keeps its first name, and its split."""

from pathlib import PurePosixPath

from rsi_pipeline.core.workspace import Files
from rsi_pipeline.golden.sets import GoldenSet

LEAST_SHARED = 0.5  # of two files' lines, as git tells a rename


def under_first_names(originals: Files, earlier: GoldenSet) -> Files:
    cases = sorted(earlier.cases, key=lambda case: case.kind == "variant")  # those are unchanged
    known = {case.original: (case.answer or case.files)[case.original] for case in cases}
    gone = {name: _lines(text) for name, text in known.items() if name not in originals}
    new = {name: _lines(text) for name, text in originals.items() if name not in known}
    likeness = [
        (len(before & after) / len(before | after), first, name)
        for first, before in gone.items()
        for name, after in new.items()
        if PurePosixPath(first).suffix == PurePosixPath(name).suffix  # a validator goes by it
    ]
    first_names: dict[str, str] = {}
    for shared, first, name in sorted(likeness, reverse=True):
        if shared >= LEAST_SHARED and name not in first_names and first in gone:
            first_names[name] = first
            del gone[first]
    return dict(sorted((first_names.get(name, name), text) for name, text in originals.items()))


def _lines(text: str) -> set[str]:
    return set(filter(None, map(str.strip, text.splitlines())))
