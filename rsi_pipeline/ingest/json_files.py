"""JSON: a document, one value a line, or values printed one after another."""

import io
import json
import re
from pathlib import Path

from rsi_pipeline.errors import BadFile
from rsi_pipeline.ingest.formats import is_one_chat
from rsi_pipeline.ingest.opening import (
    MAX_ROW_CHARACTERS,
    MAX_ROW_VALUES,
    Rows,
    opened,
    refuse_a_bomb,
    suffix_of,
    whole,
)
from rsi_pipeline.ingest.values import cause_of
from rsi_pipeline.text import as_data

NEXT_VALUE = re.compile(r"\S")


def json_rows(path: Path) -> Rows:
    named_lines = suffix_of(path) in (".jsonl", ".ndjson")
    with opened(path) as binary:
        encoding = json.detect_encoding(binary.read(4))
        binary.seek(0)
        file = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
        first = file.read(4096).lstrip().partition("\n")[0].strip()
        file.seek(0)
        is_spread = first == "{" or first.startswith("[")
        if isinstance(as_data(first), dict) or (named_lines and not is_spread):
            refuse_a_bomb(path)
            yield from _lines(file)
            return
        text = whole(path).decode(encoding, errors="surrogateescape")
    try:
        document = json.loads(text) if text.strip() else []
    except json.JSONDecodeError as error:
        if first == "{" and error.msg == "Extra data":  # as a console exporter prints spans
            yield from _one_after_another(path, text)
        elif named_lines or error.msg == "Extra data":
            yield from _lines(io.StringIO(text, newline=None))
        else:
            raise _broken(path, error) from error
    except (RecursionError, ValueError) as error:
        raise BadFile(f"{path}: {cause_of(error)}.") from error
    else:
        is_rows = isinstance(document, list) and not is_one_chat(document)
        yield from enumerate(document if is_rows else [document], 1)


def _lines(file: io.TextIOBase) -> Rows:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1):
        if len(line) == MAX_ROW_CHARACTERS:
            while line and not line.endswith("\n"):
                line = file.readline(MAX_ROW_CHARACTERS)
            yield number, ValueError(f"it is longer than {MAX_ROW_CHARACTERS:,} characters")
        elif len(line) > MAX_ROW_VALUES and line.count("{") + line.count("[") > MAX_ROW_VALUES:
            yield number, ValueError(f"it holds over {MAX_ROW_VALUES:,} objects and lists")
        elif line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                yield number, error


def _one_after_another(path: Path, text: str) -> Rows:
    end, number, decoder = 0, 0, json.JSONDecoder()
    while start := NEXT_VALUE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise _broken(path, error) from error
        yield (number := number + 1), value


def _broken(path: Path, error: json.JSONDecodeError) -> BadFile:
    return BadFile(f"{path}, line {error.lineno}: {cause_of(error)}. Mend it.")
