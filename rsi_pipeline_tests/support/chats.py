"""A chat agent's log, request by request."""

import json
from datetime import datetime, timedelta

from rsi_pipeline.loop.ingest.readers.files import read_files
from rsi_pipeline_tests.support.shop import week

TEMPLATE = "Choose the queue for a customer's message.\n{customer}\nBe brief.\n"
SHOP = "Du bist der Assistent eines Ladens. Hilf bei Bestellungen, Paketen und Erstattungen."


def call(name, asked, said, prompt=SHOP, before=(), second=0, **more):
    messages = [{"role": "system", "content": prompt}, *before, {"role": "user", "content": asked}]
    response = {"choices": [{"message": {"role": "assistant", "content": said}}]}
    return {
        "id": name,
        "time": str(datetime.fromisoformat(f"{week(1)}T00:00Z") + timedelta(seconds=second)),
        "request": {"messages": messages},
        "response": response if said else {"error": {"message": "429"}},
    } | more


def read(tmp_path, *rows):
    (path := tmp_path / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    return read_files([path], {}, "utf-8")
