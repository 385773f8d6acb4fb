"""What the schedules and the sensor ask Dagster for, and what a backfill may do."""

import os
import time
from datetime import datetime

import dagster as dg
import pytest
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.execution import api
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    ScheduleInstigatorData,
)

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.defs import automation
from rsi_pipeline.defs.agents import definitions_for, find_agents
from rsi_pipeline.defs.instance import open_instance
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, Shop, week
from rsi_pipeline_tests.test_dagster import defs_of, execute

Status = dg.DagsterRunStatus
MONDAY = datetime.fromisoformat(f"{week(1)}T06:00Z")
# As the first release tagged a tick's run.
EARLIER_TICK = range_tags(week(2), week(0)) | {"rsi/tick": "true", "rsi/budget": f"tick {MONDAY}"}


class Daemon:
    """Like Dagster's, it loads the definitions once."""

    def __init__(self, instance, defs, name="shop"):
        self.instance, self.defs, self.name = instance, defs, name

    def schedule(self, cadence="weekly", due=MONDAY):
        context = dg.build_schedule_context(
            self.instance, due, repository_def=self.defs.get_repository_def()
        )
        schedule = self.defs.resolve_schedule_def(f"{self.name}_{cadence}")
        return schedule.evaluate_tick(context).run_requests

    def sense(self):
        context = dg.build_sensor_context(self.instance, definitions=self.defs)
        sensor = self.defs.resolve_sensor_def(f"{self.name}_after_tick")
        return sensor.evaluate_tick(context).run_requests

    def jobs(self):
        return [request.job_name for request in self.sense()]

    def ran(self, job, tags, status=Status.SUCCESS):
        run = dg.DagsterRun(f"{self.name}_{job}", tags=tags, status=status)
        return self.instance.add_run(run)


@pytest.fixture
def instance(monkeypatch):
    monkeypatch.setattr(automation, "FIRST_RETRY_SECONDS", 0)
    with open_instance() as opened:
        yield opened


@pytest.fixture
def daemon(shop, instance):
    return Daemon(instance, defs_of(shop))


@pytest.fixture
def other(shop, endpoint):
    made = Shop(shop.folder.with_name("other"), endpoint)
    made.configure(name="other")
    os.environ["RSI_AGENTS"] = f"{shop.folder}:{made.folder}"
    return made


def last_looked(shop, weeks_ago):
    with shop.session() as session:
        session.store.marks.set("tick", {"looked_until": f"{week(weeks_ago)}T00:00Z"})


def wait(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_agents_that_tick_at_one_minute_keep_to_their_own_runs(daemon, other, instance):
    failing = Daemon(instance, defs_of(other), "other")
    healthy = daemon.ran("observe", daemon.schedule()[0].tags, Status.STARTED)
    failing.ran("observe", failing.schedule()[0].tags, Status.FAILURE)
    assert daemon.jobs() == []
    instance.report_dagster_event(
        dg.DagsterEvent("PIPELINE_SUCCESS", "shop_observe"), healthy.run_id
    )
    (request,) = daemon.sense()
    daemon.ran("improve", request.tags)
    assert (request.job_name, failing.jobs()) == ("shop_improve", ["other_observe"])


def test_only_the_cadence_in_the_file_launches_a_run(shop, daemon):
    last_looked(shop, 6)
    shop.configure(cadence="monthly")
    assert not daemon.schedule("weekly")
    (request,) = daemon.sense()
    assert (request.job_name, "-01 06:00" in request.tags["rsi/budget"]) == ("shop_observe", True)

    shop.configure(cadence="weekly", cron="0 9 * * 2")
    assert not daemon.schedule("weekly", MONDAY.replace(year=MONDAY.year + 1))


def test_a_tick_that_met_a_typo_is_made_up_once(shop, daemon):
    (shop.folder / "rubric.yaml").write_text("dimensions: [")
    with pytest.raises(dg.DagsterUserCodeExecutionError):
        daemon.schedule()
    shop.rubric(CHECKED)
    (observing,) = daemon.sense()
    assert not daemon.schedule()
    daemon.ran("observe", observing.tags)
    (improving,) = daemon.sense()
    assert improving.tags["rsi/budget"] == observing.tags["rsi/budget"]
    daemon.ran("improve", improving.tags)
    assert not daemon.sense()


@pytest.mark.parametrize(
    ("file", "typo"),
    [("rubric.yaml", "["), ("agent.yaml", "["), ("agent.yaml", "{name: shop, cron: mondays}")],
)
def test_an_agent_that_is_mended_after_dagster_loaded_ticks(shop, other, instance, file, typo):
    last_looked(shop, 2)
    (shop.folder / file).write_text(typo)
    defs = definitions_for(*find_agents())
    assert Daemon(instance, defs, "other").schedule()
    shop.configure()
    shop.rubric(CHECKED)
    assert Daemon(instance, defs).jobs() == ["shop_observe"]


def test_a_schedules_tick_is_not_made_up_unless_its_run_never_came(shop, daemon, monkeypatch):
    last_looked(shop, 2)
    assert daemon.schedule()
    assert not daemon.sense()
    wait(monkeypatch, 300)
    (first,) = daemon.sense()
    assert not daemon.sense()
    wait(monkeypatch, 300)
    assert [request.run_key for request in daemon.sense()] == [first.run_key]


def test_a_new_agent_waits_for_its_first_tick_though_one_is_previewed(daemon, monkeypatch):
    coming = datetime.fromisoformat(f"{week(-1)}T06:00Z")
    assert daemon.schedule(due=coming)
    wait(monkeypatch, 300)
    assert not daemon.sense()
    assert daemon.schedule(due=coming)


def test_a_tick_that_fell_in_a_pause_is_not_made_up(shop, daemon, instance):
    place = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "__repository__")
    paused = InstigatorState(
        RemoteInstigatorOrigin(place, "shop_weekly"),
        InstigatorType.SCHEDULE,
        InstigatorStatus.STOPPED,
        ScheduleInstigatorData("0 6 * * 1"),
    )
    instance.add_instigator_state(paused)
    last_looked(shop, 2)
    assert not daemon.sense()
    instance.update_instigator_state(paused.with_status(InstigatorStatus.RUNNING))
    assert not daemon.sense()


def test_a_tick_outlasts_a_long_outage_on_one_budget(daemon):
    (request,) = daemon.schedule()
    budget = request.tags["rsi/budget"]
    for _ in range(12):
        daemon.ran("observe", request.tags, Status.FAILURE)
        (request,) = daemon.sense()
    assert (request.job_name, request.tags["rsi/budget"]) == ("shop_observe", budget)


@pytest.mark.parametrize(
    ("observed", "improved", "jobs"),
    [
        (Status.STARTED, None, []),
        (Status.CANCELED, None, []),
        (Status.FAILURE, None, ["shop_observe"]),
        (Status.SUCCESS, None, ["shop_improve"]),
        (Status.SUCCESS, Status.FAILURE, ["shop_improve"]),
        (Status.SUCCESS, Status.SUCCESS, []),
    ],
)
def test_a_tick_from_before_the_store_kept_them_goes_on(daemon, observed, improved, jobs):
    run = daemon.ran("observe", EARLIER_TICK, observed)
    if improved:
        daemon.ran("improve", {"rsi/round": run.run_id, "rsi/budget": f"tick {MONDAY}"}, improved)
    asked = [(request.job_name, request.tags["rsi/budget"]) for request in daemon.sense()]
    assert asked == [(job, f"tick {MONDAY}") for job in jobs]


def test_a_re_executed_run_goes_on_with_a_new_budget(shop, endpoint, daemon, instance):
    shop.rubric(JUDGED)
    shop.traffic(6, topic="password")
    shop.configure(budget={"calls": 4})
    spent = instance.get_run_by_id(execute(shop, instance, "observe", tags=EARLIER_TICK).run_id)
    assert (spent.is_success, len(endpoint.requests), daemon.jobs()) == (False, 4, [])

    job = defs_of(shop).resolve_job_def("shop_observe")
    family = {"parent_run_id": spent.run_id, "root_run_id": spent.run_id}
    again = instance.create_run_for_job(job, tags=spent.tags, **family)
    assert execute_run(job, again, instance).is_success
    assert (len(endpoint.requests), daemon.jobs()) == (6, ["shop_improve"])


def execute_run(job, run, instance):

    api.execute_run(InMemoryJob(job), run, instance)
    return instance.get_run_by_id(run.run_id)


def test_no_backfill_seeks_an_edit_and_a_person_still_can(shop, endpoint, instance):
    shop.traffic()
    shop.observe()
    everything = definitions_for([load_agent(shop.folder)]).resolve_implicit_global_asset_job_def()
    names = ["gepa_candidates", "heldout_validations", "judge_edits"]
    seeking = everything.get_subset(asset_selection={dg.AssetKey(["shop", n]) for n in names})

    def trials(tags, **family):
        run = instance.create_run_for_job(
            seeking, tags=tags, asset_selection=seeking.asset_selection, **family
        )
        assert execute_run(seeking, run, instance).is_success
        with shop.session() as session:
            return (
                run.run_id,
                session.store.rounds.awaiting_proposal(),
                session.store.judge_rounds.latest(),
            )

    backfill, *found = trials({"dagster/backfill": "abcdefgh"})
    assert found == [[], None]
    assert trials({}, parent_run_id=backfill, root_run_id=backfill)[1:] == ([], None)
    assert trials(range_tags(week(8), week(1)))[1:] == ([], None)
    assert not endpoint.made("propose")
    assert all(trials({}))
