"""Reads a saved Playwright `trace.zip` as a failure."""

import json
import zipfile
import zlib
from base64 import b64encode
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rsi_pipeline._util.errors import BadFile
from rsi_pipeline.loop.ingest.values import MISSHAPEN
from rsi_pipeline.sdk.failures.browser import MOST_NODES, MOST_SCREENSHOTS, Request, Seen

MAX_UNPACKED_BYTES = 200_000_000  # of the parts that are read
TYPING = {"fill": "value", "type": "text", "keyboardType": "text", "keyboardInsertText": "text"}
NO_ERROR = "The trace was saved, and none of its actions failed."
BROKEN = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, LookupError, *MISSHAPEN)
Event = dict[str, Any]


def read_recording(path: Path, unmasked: bool) -> tuple[Seen, str, datetime]:
    """Also gives the last error, and when the trace ended.

    Its screenshots cannot be masked, so only those from before any typing are taken, unless
    `unmasked`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            parts = [i for i in archive.infolist() if i.filename.endswith((".trace", ".network"))]
            lines = _unpacked(archive, parts, path)
            events = [json.loads(line) for part in lines for line in part.splitlines() if line]
            found = _read(archive, events, path, unmasked)
            found[0].evidence()  # a misshapen page is found here, where the file can be named
            return found
    except OSError as error:
        raise BadFile(f"{path}: {error.strerror or error}. Check the path.") from error
    except BROKEN as error:
        raise BadFile(f"{path} is not a whole Playwright trace. Save it again.") from error


def _unpacked(archive: zipfile.ZipFile, parts: list[zipfile.ZipInfo], path: Path) -> list[bytes]:
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        limit = MAX_UNPACKED_BYTES // 10**6
        raise BadFile(f"{path} unpacks to over {limit} MB. Trace a shorter run.")
    return [archive.open(part).read(part.file_size) for part in parts]


def _read(
    archive: zipfile.ZipFile, events: list[Event], path: Path, unmasked: bool
) -> tuple[Seen, str, datetime]:
    kinds: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        kinds[event["type"]].append(event)
    start = kinds["context-options"][0]
    end = max([start["monotonicTime"], *(each["endTime"] for each in kinds["after"])])
    typing = [each for each in kinds["before"] if each.get("method") in TYPING]
    snapshots = [each["snapshot"] for each in kinds["frame-snapshot"]]
    frame = next((s["frameId"] for s in reversed(snapshots) if s.get("isMainFrame")), None)
    own = [snapshot for snapshot in snapshots if snapshot["frameId"] == frame]

    until = end if unmasked else min([end, *(each["startTime"] for each in typing)])
    shots = [each for each in kinds["screencast-frame"] if each["timestamp"] <= until]
    names = [each.get("file") or f"resources/{each['sha1']}" for each in shots]
    names = sorted(set(names) & set(archive.namelist()), key=names.index)
    chosen = names[:: -max(len(names) // MOST_SCREENSHOTS, 1)][:MOST_SCREENSHOTS][::-1]
    pictures = _unpacked(archive, list(map(archive.getinfo, chosen)), path)

    entries = sorted((e["snapshot"] for e in kinds["resource-snapshot"]), key=_started)
    seen = Seen(
        url=own[-1]["frameUrl"] if own else "",
        tree=_whole([snapshot["html"] for snapshot in own]) if own else None,
        requests=[_request(entry, end) for entry in entries],
        console=list(filter(None, map(_console, events))),
        screenshots=[b64encode(picture).decode() for picture in pictures],
        typed={str(each["params"].get(TYPING[each["method"]], "")) for each in typing},
    )
    seconds = (start["wallTime"] + end - start["monotonicTime"]) / 1000
    return seen, _error(kinds), datetime.fromtimestamp(seconds, UTC)


def _error(kinds: dict[str, list[Event]]) -> str:
    calls = {each["callId"]: each for each in kinds["before"]}
    for ending in reversed(kinds["after"]):
        if error := ending.get("error"):
            call = calls.get(ending["callId"], {})
            doing = f"{call.get('method', '')} {call.get('params', {}).get('selector', '')}"
            return f"{doing.strip()}: {error.get('error', error).get('message', '')}"
    return NO_ERROR


def _started(entry: Event) -> float:
    return entry.get("_monotonicTime", 0)


def _request(entry: Event, end: float) -> Request:
    request, response = entry["request"], entry["response"]
    is_answered = response["status"] > 0
    return Request(
        method=request["method"],
        url=request["url"],
        kind=entry.get("_resourceType", "request"),
        seconds=(entry["time"] if is_answered else end - _started(entry)) / 1000,
        status=response["status"] if is_answered else None,
        error="" if is_answered else response.get("_failureText", ""),
    )


def _console(event: Event) -> tuple[str, str] | None:
    if event["type"] == "console":
        return event["messageType"], event["text"]
    if event["type"] == "event" and event["method"] == "pageError":
        thrown = event["params"]["error"]
        error = thrown.get("error") or {"name": "", "message": str(thrown.get("value"))}
        return "uncaught", f"{error['name']}: {error['message']}"
    return None


def _whole(snapshots: list[Any]) -> Any:
    """Expands the last snapshot. `[[back, n]]` is node n, in post-order, of an earlier one."""
    numbered: dict[int, list[Any]] = {}
    room = 4 * MOST_NODES  # references can multiply

    def post_order(node: Any) -> list[Any]:
        if isinstance(node, str):
            return [node]
        is_element = isinstance(node[0], str)
        return [n for child in node[2:] for n in post_order(child)] + [node] if is_element else []

    def resolved(node: Any, at: int) -> Any:
        nonlocal room
        if (room := room - 1) < 0 or isinstance(node, str):
            return node if room >= 0 else ""
        if isinstance(node[0], str):
            return [node[0], dict(*node[1:2]), *(resolved(child, at) for child in node[2:])]
        earlier = at - node[0][0]
        if earlier not in numbered:
            numbered[earlier] = post_order(snapshots[earlier])
        return resolved(numbered[earlier][node[0][1]], earlier)

    return resolved(snapshots[-1], len(snapshots) - 1)
