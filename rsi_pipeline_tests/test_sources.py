"""A service that only gives its pages gets all that a source of traces gets."""

import time
from datetime import date
from types import SimpleNamespace

import dagster as dg
import pytest

from rsi_pipeline import config
from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.config.settings import Address, Settings
from rsi_pipeline.config.sources import PolledSources
from rsi_pipeline.defs.agents import definitions_for
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.ingest import intake
from rsi_pipeline.loop.ingest.sources import SOURCES
from rsi_pipeline.loop.ingest.sources.polling import Poller
from rsi_pipeline.ops import erasure
from rsi_pipeline_tests.support import runs
from rsi_pipeline_tests.support.shop import row, week


class Acme(Settings):
    url: Address


@pytest.fixture
def acme(shop, monkeypatch):
    """Listed as its key on `PolledSources` would list it. It gives ten rows a page."""

    def pages(settings, cursor, max_wait):
        service.cursors.append(dict(cursor))
        for start in range(cursor.get("next", 0), len(service.rows), 10):
            rows = service.rows[start : start + 10]
            yield rows, {"next": start + len(rows)}

    class WithAcme(config.AgentConfig):
        acme: Acme | None = None

    service = SimpleNamespace(NAME="Acme", cursor_name=lambda settings: settings.url, pages=pages)
    service.rows, service.cursors = [row(n) for n in range(25)], []
    monkeypatch.setattr(config, "AgentConfig", WithAcme)
    shop.configure(acme={"url": "https://acme.example"})
    SOURCES.append(Poller("acme", service))
    yield service
    SOURCES.pop()


def ingested(shop):
    with shop.session() as session:
        bad_rows = loop.ingest(session, [])
        return {t.id: t for t in session.store.traces.between(date.min, date.max)}, bad_rows


def test_each_key_of_polled_sources_is_listed_with_the_module_of_its_name():
    pollers = [source for source in SOURCES if isinstance(source, Poller)]
    modules = [poller.service.__name__.rpartition(".")[2] for poller in pollers]
    assert modules == [poller.key for poller in pollers] == list(PolledSources.model_fields)


def test_its_rows_are_sampled_and_redacted(shop, acme):
    shop.configure(sample_rate=0.5)
    acme.rows = [row(n, output="Write to pat@example.com.") for n in range(25)]
    traces, _ = ingested(shop)
    settings = load_agent(shop.folder).config
    assert traces.keys() == {r["id"] for r in acme.rows if intake.is_sampled(settings, r["id"])}
    assert 0 < len(traces) < 25
    assert {(t.output[:16], t.sample_rate) for t in traces.values()} == {("Write to [EMAIL_", 0.5)}


def test_an_erased_subject_stays_out_and_a_pull_goes_on_from_its_cursor(shop, acme):
    shop.configure(since=week(1))
    ingested(shop)
    with shop.session() as session:
        erasure.erase(session.store, "customer-3")
    acme.rows += [row(25, subject="customer-3"), row(26)]
    assert ingested(shop)[0].keys() == {f"t{n}" for n in range(27)} - {"t3", "t25"}
    assert acme.cursors == [{"start": f"{week(1)}T00:00:00Z"}, {"next": 25}]


def test_check_pulls_and_both_it_and_a_run_report_the_rows_set_aside(shop, acme, rsi):
    acme.rows += [{"input": "Hello?"}, *[row(n) for n in range(25, 35)], row(1, output="Other.")]
    checkup = rsi("check", shop.folder, "--json").json
    causes = [bad["cause"] for bad in checkup["set_aside"]]
    assert (checkup["traces"], [c[:16] for c in causes]) == (
        35,
        ["Acme: it has no ", "Acme: its id bel"],
    )
    assert list(map(str, ingested(shop)[1])) == causes


def test_a_pull_stops_when_its_time_is_up_and_then_its_sensor_finishes_and_rests(shop, acme):
    with shop.session() as session:
        assert SOURCES[-1].pull(session.agent, session.store, seconds=-1) == 10
    definitions = definitions_for([load_agent(shop.folder)])
    assert [s.name for s in definitions.sensors if "_from_" in s.name] == ["shop_from_acme"]
    sensor = definitions.resolve_sensor_def("shop_from_acme")
    assert sensor.evaluate_tick(dg.build_sensor_context()).skip_message == "Pulled 15 rows."
    acme.rows.append(row(25))
    assert sensor.evaluate_tick(dg.build_sensor_context()).skip_message == "Pulled 0 rows."


@pytest.mark.parametrize(("seconds_ago", "is_stored"), [(0, False), (90_000, True)])
def test_a_run_with_no_root_waits_only_if_it_has_just_ended(
    shop, acme, monkeypatch, seconds_ago, is_stored
):
    monkeypatch.setattr(intake, "QUIET_SECONDS", 80_000)
    spans = runs.observations("run", int(time.time()) - seconds_ago)
    acme.rows = [span for span in spans if span["parentObservationId"]]
    assert ("run" in ingested(shop)[0]) == is_stored
