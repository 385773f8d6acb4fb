"""JSON: a document, one value a line, or values printed one after another."""

import io
import json
import re
from pathlib import Path
from typing import BinaryIO

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline._util.text import as_data
from rsi_pipeline.config.settings import UTF_8, decoded
from rsi_pipeline.loop.ingest.formats import is_one_chat
from rsi_pipeline.loop.ingest.readers.text_files import (
    MAX_ROW_CHARACTERS,
    MAX_ROW_VALUES,
    NAME_THE_ENCODING,
    Rows,
    opened,
    refuse_a_bomb,
    suffix_of,
    whole,
)
from rsi_pipeline.loop.ingest.values import cause_of

NEXT_VALUE = re.compile(r"\S")


def json_rows(path: Path, encoding: str = UTF_8) -> Rows:
    named_lines = suffix_of(path) in (".jsonl", ".ndjson")
    with opened(path) as file:
        start = file.read(4096).decode(encoding, errors="replace").removeprefix("\ufeff")
        first = start.lstrip().partition("\n")[0].strip()
        file.seek(0)
        is_spread = first == "{" or first.startswith("[")
        is_lines = isinstance(as_data(first), dict) or (named_lines and not is_spread)
        # Only in UTF-8 can the lines be told apart before they are decoded.
        if is_lines and encoding == UTF_8 and "\0" not in first:
            refuse_a_bomb(path)
            yield from _lines(file)
            return
    text = decoded(whole(path), path, encoding, NAME_THE_ENCODING)
    try:
        document = json.loads(text) if text.strip() else []
    except json.JSONDecodeError as error:
        if first == "{" and error.msg == "Extra data":  # as a console exporter prints spans
            yield from _one_after_another(path, text)
        elif named_lines or error.msg == "Extra data":
            yield from _lines(io.BytesIO(text.encode()))
        else:
            raise _broken(path, error) from error
    except (RecursionError, ValueError) as error:
        raise BadFile(f"{path}: {cause_of(error)}.") from error
    else:
        is_rows = isinstance(document, list) and not is_one_chat(document)
        yield from enumerate(document if is_rows else [document], 1)


def _lines(file: BinaryIO) -> Rows:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), b""), 1):
        if len(line) == MAX_ROW_CHARACTERS:
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_ROW_CHARACTERS)
            yield number, ValueError(f"it is longer than {MAX_ROW_CHARACTERS:,} bytes")
        elif len(line) > MAX_ROW_VALUES and line.count(b"{") + line.count(b"[") > MAX_ROW_VALUES:
            yield number, ValueError(f"it holds over {MAX_ROW_VALUES:,} objects and lists")
        else:
            try:
                if (text := line.decode("utf-8-sig")).strip():
                    yield number, json.loads(text)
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
