"""A scripted agent that obeys a long prompt: it follows the last line that names a topic."""

import re

from rsi_pipeline_tests.support.endpoint import QUEUES, topic_in
from rsi_pipeline_tests.support.shop import row

RIGHT = {topic: f"Send {topic} questions to {queue}." for topic, queue in QUEUES.items()}
WRONG = "Send refund questions to shipping."
TOPICS = ["refund", "parcel", "password", "refund", "parcel"]


def prompt_of(refund=RIGHT["refund"], note="", size=40):
    filler = [f"- Keep to house rule {n}." for n in range(size - 4)]
    routes = [f"- {line}" for line in (RIGHT["parcel"], refund, RIGHT["password"]) if line]
    half = len(filler) // 2
    rows = ["Choose the queue.", "", "## Manner", *filler[:half], "", "## Routes", *routes, ""]
    rows += ["## Notes", *filler[half:], *[f"- {note}"] * bool(note), "", "Message: {message}", ""]
    return "\n".join(rows)


def answer(prompt, message):
    found = re.findall(rf"{topic_in(message)} questions to (\w+)", prompt)
    return {"queue": found[-1] if found else "general"}


def agent(request):
    return answer(*request.text.rpartition("Message:")[::2])


def open_shop(shop, endpoint, prompt, size=150, answer=answer):
    endpoint.script["agent"] = lambda r: answer(*r.text.rpartition("Message:")[::2])
    (shop.folder / "prompt.md").write_bytes(prompt.encode())
    rows = (row(n, TOPICS[n % len(TOPICS)]) for n in range(size))
    shop.log(each | {"output": answer(prompt, each["input"]["message"])} for each in rows)
    shop.configure(search={"train_rows": 12})


def number_of(prompt, text):
    return next(n for n, line in enumerate(prompt.splitlines(), 1) if text in line)
