"""Opens a file of rows, plain or gzipped, and refuses one that is too large."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from rsi_pipeline._util.errors import BadFile

MAX_ROW_CHARACTERS = 32_000_000
MAX_ROW_VALUES = 1_000_000  # objects and lists: each takes far more memory than its brackets
MAX_WHOLE_FILE_BYTES = 512_000_000  # JSON and CSV are held in memory; JSON Lines is not
# Logs pack to a tenth or a fiftieth. JSON Lines is streamed, so only the ratio marks a bomb.
MAX_PACKING, ALWAYS_UNPACKED = 500, 50_000_000
# After the ending, a number or a time: log.jsonl.1, log.jsonl-20261101.gz, log.jsonl.2026-11-01_13.
ROTATED = re.compile(r"(.+?\.[a-z]+)(?:[._-]\d[\d._:+TZ-]*?)?(?:\.gz)?", re.IGNORECASE)
NAME_THE_ENCODING = (
    "Save the file as UTF-8, or name its encoding, such as cp1252, utf-16 or shift_jis: "
    "--encoding NAME, or for an agent's traces `encoding: NAME` in agent.yaml"
)

Rows = Iterator[tuple[int, Any]]  # a row's number, and its value or the error that it gave


def live_name(path: Path) -> Path:
    """The name that a log had before it was rotated or packed."""
    found = ROTATED.fullmatch(path.name)
    return path.with_name(found[1]) if found else path


def suffix_of(path: Path) -> str:
    return live_name(path).suffix.lower()


def is_table(path: Path) -> bool:
    return suffix_of(path) in (".csv", ".tsv")


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadFile(f"{path} is not a whole gzip file. Export it again.") from error
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror or error}. Check the path.") from error


def refuse_a_bomb(path: Path) -> None:
    """Refuses a gzip bomb before any row is read. Unpacking is far quicker than reading rows."""
    if path.suffix.lower() == ".gz":
        with opened(path) as file, suppress(EOFError, gzip.BadGzipFile, zlib.error):
            unpacked, packed = 0, file.fileobj  # type: ignore[attr-defined]
            while piece := file.read(10_000_000):
                unpacked += len(piece)
                if unpacked > max(packed.tell() * MAX_PACKING, ALWAYS_UNPACKED):
                    raise BadFile(
                        f"{path} unpacks to over {MAX_PACKING} times its size. "
                        "If it is a real log, unpack it first."
                    )


def whole(path: Path, size: int | None = None) -> bytes:
    """The unpacked bytes of a file, up to `size`."""
    with opened(path) as file:
        if path.stat().st_size <= MAX_WHOLE_FILE_BYTES:
            data = file.read(MAX_WHOLE_FILE_BYTES + 1)
            if len(data) <= MAX_WHOLE_FILE_BYTES:
                return data[:size]
    limit = MAX_WHOLE_FILE_BYTES // 10**6
    raise BadFile(f"{path} holds over {limit} MB. Split it, or save it as JSON Lines.")
