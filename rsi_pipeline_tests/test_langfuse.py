import base64
import os
import time
from datetime import UTC, date, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import dagster as dg
import pytest

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.defs.agents import definitions_for
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.sources import langfuse as pull
from rsi_pipeline.loop.ingest.sources.polling import Poller
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.http import Loopback

pull_langfuse = Poller("langfuse", pull).pull


class Langfuse(Loopback):
    """Newest first. Version 4 pages by cursor, and version 3 by number."""

    def __init__(self):
        self.rows, self.queries, self.faults, self.version = [], [], [], 4
        self.scores = []
        super().__init__()

    def add(self, name, seconds_ago):
        self.rows += runs.observations(name, int(time.time()) - seconds_ago)

    def respond(self, method, path, headers, body):
        if headers["Authorization"] != "Basic " + base64.b64encode(b"public:secret").decode():
            return 401, {"message": "Invalid credentials"}
        route, query = (
            urlsplit(path).path.removeprefix("/api/public/"),
            dict(parse_qsl(urlsplit(path).query)),
        )
        if route == ("v3/scores" if self.version == 4 else "scores"):
            first, last = (datetime.fromisoformat(query[e + "Timestamp"]) for e in ("from", "to"))
            due = [s for s in self.scores if first.timestamp() <= s["timestamp"] < last.timestamp()]
            return (400, {}) if int(query["limit"]) > 100 else (200, {"data": due, "meta": {}})
        self.queries.append(query)
        if self.faults and (fault := self.faults.pop(0)):
            return fault
        if route.startswith("v2/") != (self.version == 4):
            return 404, {"message": "Not found"}
        suffix = "Timestamp" if route == "traces" else "StartTime"
        first, last = (
            datetime.fromisoformat(query[end + suffix]).timestamp() for end in ("from", "to")
        )
        rows = sorted(
            (r for r in self.rows if first <= r["startTime"] < last), key=lambda r: -r["startTime"]
        )
        if route == "traces":
            rows = [
                {"id": r["traceId"], "timestamp": r["startTime"], "observations": [r["id"]]}
                for r in rows
                if not r["parentObservationId"]
            ]
        size = int(query["limit"])
        if self.version == 3:
            start, meta = (int(query["page"]) - 1) * size, {"totalPages": -(-len(rows) // size)}
        else:
            start = int(query.get("cursor", 0))
            meta = {"cursor": str(start + size)} if rows[start + size :] else {}
            if "io" not in query.get("fields", "").split(","):
                rows = [row | {"input": None, "output": None} for row in rows]
        return 200, {"data": rows[start : start + size], "meta": meta}


@pytest.fixture
def langfuse(shop):
    server = Langfuse()
    os.environ.update(LANGFUSE_PUBLIC_KEY="public", LANGFUSE_SECRET_KEY="secret")
    shop.configure(langfuse={"url": server.url, "page_size": 3})
    server.add("old", 90_000)
    server.add("new", 60)
    yield server
    server.close()


def stored(shop):
    with shop.session() as session:
        intake.settle(session.agent.config, session.store)
        traces = session.store.traces.between(date.min, date.max)
    return {t.id: (t.output, len(t.tool_calls)) for t in traces}


@pytest.mark.parametrize("version", [3, 4])
def test_the_sensor_pages_through_and_the_next_pull_goes_on_from_there(shop, langfuse, version):
    langfuse.version, langfuse.faults = version, [None, (429, {}, {"Retry-After": "0"})]
    shop.configure(langfuse={"version": version})
    sensor = definitions_for([load_agent(shop.folder)]).resolve_sensor_def("shop_from_langfuse")
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING
    sensor.evaluate_tick(dg.build_sensor_context())
    assert stored(shop) == dict.fromkeys(["old", "new"], (runs.ANSWER, 2))
    assert "0 rows" in sensor.evaluate_tick(dg.build_sensor_context()).skip_message

    langfuse.add("late", 1200)
    with shop.session() as session:
        assert pull_langfuse(session.agent, session.store) == (
            10 if version == 4 else 12
        )  # but not "old"
    assert stored(shop) == dict.fromkeys(["old", "new", "late"], (runs.ANSWER, 2))


def test_a_run_that_took_hours_is_pulled_within_a_day(shop, langfuse, monkeypatch):
    class Tomorrow(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=1)

    with shop.session() as session:
        pull_langfuse(session.agent, session.store)
        langfuse.add("long", 20 * 3600)
        monkeypatch.setattr(pull, "datetime", Tomorrow)
        pull_langfuse(session.agent, session.store)
        assert pull_langfuse(session.agent, session.store) == 0
    assert stored(shop) == dict.fromkeys(["old", "new", "long"], (runs.ANSWER, 2))


def test_a_pull_that_fails_midway_goes_on_at_its_page(shop, langfuse):
    langfuse.faults = [None, None, (429, {}, {"Retry-After": "900"})]
    with shop.session() as session:
        with pytest.raises(RsiError, match="Langfuse answered 429"):
            pull_langfuse(session.agent, session.store)
        assert pull_langfuse(session.agent, session.store) == 4
    assert stored(shop) == dict.fromkeys(["old", "new"], (runs.ANSWER, 2))


def test_a_wrong_key_is_named_and_not_shown(shop, langfuse, rsi):
    os.environ["LANGFUSE_SECRET_KEY"] = "mistyped"
    error = rsi("check", shop.folder).error
    assert ("LANGFUSE_SECRET_KEY" in error, "mistyped" in error) == (True, False)


def test_a_cursor_that_the_first_release_saved_is_continued(shop, langfuse):
    hour_ago = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    saved = {"start": hour_ago, "end": None, "finished": hour_ago, "route": 0, "page": None}
    with shop.session() as session:
        session.store.marks.set(f"{langfuse.url} 4 None LANGFUSE_PUBLIC_KEY", saved)
        pull_langfuse(session.agent, session.store)
    assert stored(shop).keys() == {"new"}


@pytest.mark.parametrize("version", [3, 4])
def test_a_users_score_is_pulled_days_after_its_trace(shop, langfuse, version):
    langfuse.version = version
    shop.configure(langfuse={"version": version, "page_size": 200})
    about = {"traceId": "old"} if version == 3 else {"subject": {"kind": "trace", "id": "old"}}
    score = {"name": "thumbs", "source": "API", "dataType": "BOOLEAN", "value": 0} | about
    with shop.session() as session:
        pull_langfuse(session.agent, session.store)
        intake.settle(session.agent.config, session.store)
        langfuse.scores.append(score | {"timestamp": int(time.time()) - 5})
        pull_langfuse(session.agent, session.store)
        assert session.store.feedback.sides_of(["old", "new"]) == {"old": "disliked"}
