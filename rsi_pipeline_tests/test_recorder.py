import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from rsi_pipeline import part, record, replay, tool
from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.loop.ingest.readers.files import files_in, read_files
from rsi_pipeline.runners import worker
from rsi_pipeline.sdk.redaction.redactor import Redactor

PROMPT = "Write to help@shop.example if unsure."
RECORDED = [
    {"name": "pay", "arguments": {"order": 7, "fast": False}, "result": '{"paid": 1}'},
    {"name": "pay", "arguments": {"order": 7}, "result": {"paid": 2}},
]


@tool
def pay(order, fast=False):
    Path("paid").touch()
    return {"paid": order}


@tool(name="look-up")
async def look_up(name):
    raise KeyError(name)


def recorded():
    traces, bad_rows = read_files(files_in(Path("traces")))
    assert bad_rows == []
    return traces


def test_a_run_is_recorded_redacted_with_its_tools_and_parts():
    with record("I am pat@example.com", subject=5, prompt=PROMPT) as run:
        with part("cashier", 7) as cashier:
            cashier.output = pay(7)
        with pytest.raises(KeyError):
            asyncio.run(look_up("x"))
        run.output = "Paid."
    (trace,) = recorded()
    assert (trace.input[:12], trace.output, trace.subject) == ("I am [EMAIL_", "Paid.", "5")
    assert trace.prompt_version == version_of(PROMPT)
    assert [(s.name, s.arguments, s.result, s.error, s.part) for s in trace.tool_calls] == [
        ("pay", {"order": 7}, {"paid": 7}, None, "cashier"),
        ("look-up", {"name": "x"}, None, "KeyError: 'x'", ""),
    ]
    assert [(p.name, p.input, p.output) for p in trace.parts] == [("cashier", 7, {"paid": 7})]


def test_the_agents_own_error_is_recorded_and_goes_on():
    with pytest.raises(ZeroDivisionError), record("Hi"):
        print(1 / 0)
    assert recorded()[0].error == "ZeroDivisionError: division by zero"


class Hostile:
    def __repr__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "options", [{"to": "file/inside"}, {"patterns": {"a": "("}}, {"prompt": 3}, {"to": None}, {}]
)
def test_the_recorder_never_raises_and_takes_nothing_from_the_agent(options, caplog):
    Path("file").touch()
    ring, stream = [], iter("abc")
    ring.append(ring)
    with record(Hostile(), subject=ring, **options) as run:
        run.output = [pay({"text": stream})["paid"], b"\xff", "\ud800"]
    assert list(stream) == ["a", "b", "c"]
    assert "not recorded whole" in caplog.text


def test_runs_in_threads_stay_apart():
    def one(number):
        with record(number) as run:
            run.output = pay(number)

    list(ThreadPoolExecutor(8).map(one, range(50)))
    assert sorted((t.input, t.steps[0].arguments["order"]) for t in recorded()) == [
        (n, n) for n in range(50)
    ]


def test_a_replay_gives_results_in_order_and_runs_nothing_even_from_a_stray_thread():
    with replay({"recorded": RECORDED}) as run, record("Not a production run"):
        assert [pay(7), ThreadPoolExecutor().submit(pay, order=7).result()] == [
            {"paid": 1},
            {"paid": 2},
        ]
        pay(8)
    assert "not called like this" in run.reply()["steps"][-1]["error"]
    with pytest.raises(RuntimeError, match="not called like this"):
        pay(7)
    assert list(Path().iterdir()) == []


@dataclass
class Receipt:
    to: str


@tool
def mail(to) -> Receipt: ...


def test_a_replay_gives_the_types_that_the_tool_gave():
    sent = {"name": "mail", "arguments": Redactor().value({"to": "ops@acme.example"})}
    calls = [sent | {"result": {"to": "ops"}}, sent | {"error": "KeyError: 'ops'"}]
    with replay({"recorded": calls}):
        assert mail("ops@acme.example") == Receipt("ops")
        with pytest.raises(KeyError):
            mail("ops@acme.example")


def test_the_import_loads_only_the_standard_library_and_none_of_its_slow_modules():
    code = "import sys; old = {*sys.modules}; import rsi_pipeline; print(*sys.modules.keys() - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    quick = sys.stdlib_module_names - {"asyncio", "hashlib", "http", "socket", "ssl", "uuid"}
    assert {name.partition(".")[0] for name in loaded} - quick == {"rsi_pipeline"}


def test_the_worker_replays_through_whichever_module_holds_the_tools(monkeypatch):
    """The agent's Python may have a release whose modules have other names."""
    monkeypatch.setitem(sys.modules, "elsewhere", sys.modules[replay.__module__])
    monkeypatch.delitem(sys.modules, replay.__module__)
    monkeypatch.setattr(replay, "__module__", "elsewhere")
    request = {"input": 7, "prompt": "", "history": [], "recorded": RECORDED, "must_wrap": True}
    reply = worker.answer(lambda input, prompt: pay(input), request)
    assert (reply["output"], Path("paid").exists()) == ({"paid": 1}, False)
