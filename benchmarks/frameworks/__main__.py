"""Runs each framework's agent against a scripted model, and reads what it exports.

python -m benchmarks.frameworks [NAME...] [--keep FOLDER] [--read-only]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.frameworks import running
from benchmarks.frameworks.agents import shop
from benchmarks.frameworks.server import READ, WRITTEN
from rsi_pipeline._util.text import as_text, one_line
from rsi_pipeline.loop.ingest.readers.files import read_files

SCRIPTS = {p.stem: p for p in sorted(Path(__file__).parent.glob("agents/*_*.py"))}
CALLS = [call for turn in shop.TURNS for call in turn]


def faults(export: Path) -> list[str]:
    """Where the reading differs from what the agent is known to have done."""
    traces, bad_rows = read_files([export])
    if bad_rows or len(traces) != 1:
        return [f"{len(traces)} traces", *(bad.cause for bad in bad_rows[:1])]
    (trace,) = traces
    made = [call for call in trace.tool_calls if call.name != "final_answer"]
    results = [getattr(shop, name)(parcel) for name, parcel in CALLS]
    is_right = {
        "input": trace.input in (shop.QUESTION, {"question": shop.QUESTION}),
        "output": (as_text(trace.output).strip(), trace.error) == (shop.ANSWER, None),
        "prompt": shop.PROMPT in (trace.prompt or ""),
        "calls": [(c.name, c.arguments) for c in made] == [(n, {"parcel": p}) for n, p in CALLS],
        "results": all(r in as_text(c.result) for r, c in zip(results, made, strict=False)),
        "steps": trace.steps == trace.tool_calls and not (trace.steps_after or trace.history),
        "tokens": trace.tokens == (len(shop.TURNS) + 1) * (READ + WRITTEN),
    }
    return [name for name, right in is_right.items() if not right]


def result(script: Path, folder: Path, read_only: bool) -> str:
    try:
        if not read_only:
            folder.mkdir(parents=True, exist_ok=True)
            running.install(script, folder)
            running.run(script, folder)
    except subprocess.SubprocessError:
        return f"did not run; with --keep, see {running.LOG}"
    exports = sorted(folder.glob("export.*"))
    found = [fault for export in exports for fault in faults(export)] if exports else ["no export"]
    return f"wrong: {one_line(', '.join(found))}" if found else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SCRIPTS)}")
    parser.add_argument("--keep", type=Path, help="a folder for the environments and the exports")
    parser.add_argument("--read-only", action="store_true", help="read the kept exports again")
    given = parser.parse_args()
    if unknown := set(given.names) - SCRIPTS.keys():
        parser.error(f"there is no agent named {min(unknown)}")
    print("| Agent | Versions | Read |\n|---|---|---|")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.names or SCRIPTS:
            folder = (given.keep or Path(scratch)).resolve() / name
            results.append(result(SCRIPTS[name], folder, given.read_only))
            noted = folder / running.VERSIONS
            versions = noted.read_text("utf-8") if noted.is_file() else ""
            print(f"| `{name}` | {versions} | {results[-1]} |", flush=True)
    sys.exit(set(results) != {"right"})


if __name__ == "__main__":
    main()
