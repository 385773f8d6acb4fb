"""The folder of the agent that the scripted endpoint plays."""

import json
import subprocess
from datetime import timedelta

import yaml

from rsi_pipeline.config import ROLES
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.subjects import split_of
from rsi_pipeline.core.weeks import this_week
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.loop.round import find_candidate, publish, validate
from rsi_pipeline.reviews import answers
from rsi_pipeline.session import Session
from rsi_pipeline_tests.support.endpoint import QUEUES, route

PROMPT = "Choose the queue for a customer's message.\n\nMessage: {message}\n"
CHECKED = {
    "name": "queue",
    "description": "Choose the queue.",  # the prompt says so, so every wording is the model's
    "output": "queue",
    "check": {"kind": "equals", "reference": "queue"},
}
JUDGED = {
    "name": "fit",
    "description": "The queue fits the message.",
    "levels": {1: "Wrong.", 2: "Near.", 3: "Right."},
}
TOPICS = ["refund", "refund", "parcel", "password"]


def week(ago):
    return this_week() - timedelta(weeks=ago)


def row(number, topic=None, ago=1, prompt=PROMPT, **changes):
    topic = topic or TOPICS[number % len(TOPICS)]
    message = f"About my {topic}, case c{number:05}x"
    return {
        "id": f"t{number}",
        "subject": f"customer-{number}",
        "time": f"{week(ago)}T00:00:00Z",
        "input": {"message": message},
        "output": {"queue": route(prompt, message)},
        "reference": {"queue": QUEUES[topic]},
    } | changes


def numbers(*splits):
    """The numbers of the rows whose subjects fall in these splits."""
    return [n for n in range(600) if split_of(f"customer-{n}") in splits]


HELDOUT = numbers("heldout")
SEARCHED = numbers("train", "dev")[:60]


def number_in(request):
    return int(request.text.rpartition("case c")[2][:5])


def is_heldout(request):
    return any(f"c{n:05}x" in request.text for n in HELDOUT)


def trace(number=0, **changes):
    return Trace(**row(number, **changes))


def partial_credit(trace):
    """A reviewer who gives 2 where the scripted judge gives 1."""
    return 3 if trace.output == trace.reference else 2


def contrary(trace):
    return 1 if trace.output == trace.reference else 3


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Shop:
    def __init__(self, folder, endpoint):
        self.folder = folder
        (folder / "traces").mkdir(parents=True)
        (folder / "prompt.md").write_text(PROMPT)
        self.config = {
            "name": "shop",
            "since": week(20),
            "models": {role: {"name": role, "api_base": endpoint.url} for role in ROLES},
            "judge": {"votes": 1},
            "search": {"issues": 1, "wordings": 2, "train_rows": 4, "dev_rows": 12},
        }
        self.configure()
        self.rubric(CHECKED)

    def configure(self, **changes):
        for key, value in changes.items():
            merge = isinstance(value, dict)
            self.config[key] = self.config.get(key, {}) | value if merge else value
        (self.folder / "agent.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))

    def rubric(self, *dimensions):
        (self.folder / "rubric.yaml").write_text(yaml.safe_dump({"dimensions": list(dimensions)}))

    def log(self, rows):
        with (self.folder / "traces/log.jsonl").open("a") as file:
            file.writelines(json.dumps(item) + "\n" for item in rows)

    def traffic(self, size=120, start=0, **options):
        self.log(row(number, **options) for number in range(start, start + size))

    def use_git(self):
        git(self.folder, "init", "--initial-branch=main")
        git(self.folder, "add", "prompt.md", "rubric.yaml")
        git(self.folder, "commit", "-m", "First prompt")
        self.configure(repository={"git": "."})

    def session(self):
        return Session(load_agent(self.folder))

    def observe(self):
        with self.session() as session:
            imports.import_traces(session.agent, session.store)
            for monday in sorted(session.store.traces.per_week()):
                weeks.score_week(session.store, session.judge, session.plan(), monday)
                loop.diagnose(session, [monday])
                loop.count_issues(session, monday)

    def round(self):
        """Observes, searches and validates, without Dagster."""
        self.observe()
        with self.session() as session:
            return find_candidate(session), validate(session)

    def propose(self):
        self.round()
        with self.session() as session:
            return publish(session)[0]

    def review(self, answer, size=1000, reviewer="Ada", **more):
        """Draws a queue, and answers it. `answer` takes a trace and gives its level."""
        with self.session() as session:
            answers.draw_queue(session.agent.rubric, session.store, size)
            waiting, rubric = (
                answers.waiting(session.agent.rubric, session.store, reviewer),
                session.agent.rubric,
            )
            traces = session.store.traces.by_id([item.trace_id for item in waiting])
            given = [
                answers.review_of(rubric, item.key, reviewer, answer(traces[item.trace_id]), **more)
                for item in waiting
            ]
            answers.add(session.agent.rubric, session.store, given)

    def merge(self, candidate):
        name = {"prompt": "prompt.md", "rubric": "rubric.yaml"}[candidate.file]
        (self.folder / name).write_text(candidate.prompt)
