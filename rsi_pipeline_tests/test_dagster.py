import os
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta

import dagster as dg
import pytest

from rsi_pipeline.config.agent import load_agent
from rsi_pipeline.core.weeks import is_due
from rsi_pipeline.defs import automation
from rsi_pipeline.defs.agents import definitions_for, find_agents
from rsi_pipeline.defs.instance import dagster_home
from rsi_pipeline.defs.observe import range_tags
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.shop import JUDGED, row, week

WEEKLY = ["traces", "l1_scores", "l2_diagnoses", "issue_labels"]
ASSETS = [*WEEKLY, "gepa_candidates", "heldout_validations"]
PARENTS = {name: ASSETS[:n][-1:] for n, name in enumerate(ASSETS)} | {
    "gepa_candidates": ["issue_labels", "judge_agreement"],
    "judge_agreement": ["issue_labels"],
    "judge_faults": ["judge_agreement"],
    "judge_edits": ["judge_faults"],
    "score_variance": ["issue_labels"],
}


@pytest.fixture
def instance():
    with dg.DagsterInstance.from_config(str(dagster_home())) as opened:
        yield opened


def defs_of(shop):
    return definitions_for([load_agent(shop.folder)])


def execute(shop, instance, job, **options):
    definition = defs_of(shop).resolve_job_def(f"shop_{job}")
    return definition.execute_in_process(instance=instance, raise_on_error=False, **options)


def sense(shop, instance, sensor, cursor=None):
    defs = defs_of(shop)
    context = dg.build_sensor_context(instance=instance, definitions=defs, cursor=cursor)
    return defs.resolve_sensor_def(f"shop_{sensor}").evaluate_tick(context)


def tick(shop, monday, cadence="weekly"):
    defs = defs_of(shop)
    context = dg.build_schedule_context(
        scheduled_execution_time=datetime.combine(monday, time(6), UTC),
        repository_def=defs.get_repository_def(),
    )
    return defs.resolve_schedule_def(f"shop_{cadence}").evaluate_tick(context).run_requests


def test_the_asset_graph(shop):
    defs = defs_of(shop)
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    assert graph.get_all_asset_keys() == {dg.AssetKey(["shop", name]) for name in PARENTS}
    for name, parents in PARENTS.items():
        node = graph.get(dg.AssetKey(["shop", name]))
        assert sorted(key.path[1] for key in node.parent_keys) == parents
        assert (node.is_partitioned, bool(node.description)) == (name in WEEKLY, True)
        assert node.check_keys or name not in ASSETS
    weeks = graph.get(dg.AssetKey(["shop", "traces"])).partitions_def.get_partition_keys()
    assert (weeks[0], weeks[-1]) == (str(week(20)), str(week(0)))


def test_the_definitions_load_from_the_root_without_heavy_imports():
    code = """if True:
        import sys, rsi_pipeline
        assert "dagster" not in sys.modules
        from rsi_pipeline.definitions import defs
        print(len(defs.resolve_asset_graph().get_all_asset_keys()))
        print(*sorted({"dspy", "litellm", "scipy", "sklearn", "torch"} & set(sys.modules)))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["73"], done.stderr


@pytest.mark.parametrize("cadence", ["weekly", "biweekly", "monthly"])
def test_the_chosen_schedule_alone_is_running(shop, cadence):
    shop.configure(cadence=cadence)
    running = dg.DefaultScheduleStatus.RUNNING
    (schedule, _for_reviews) = [s for s in defs_of(shop).schedules if s.default_status == running]
    cron = "0 6 1 * *" if cadence == "monthly" else "0 6 * * 1"
    assert (schedule.name, schedule.cron_schedule) == (f"shop_{cadence}", cron)


def test_biweekly_alternates_even_through_a_53_week_year(shop):
    shop.configure(cadence="biweekly")
    mondays = [datetime(2026, 12, 14, tzinfo=UTC) + timedelta(weeks=n) for n in range(6)]
    assert [is_due("biweekly", date(2026, 1, 14), m) for m in mondays] == [True, False] * 3
    assert [len(tick(shop, week(ago), "biweekly")) for ago in (2, 1, 0)] == [1, 0, 1]


def test_a_tick_takes_all_history_first_and_then_what_may_have_changed(shop):
    shop.configure(search={"window_weeks": 1})
    shop.log(row(ago, "password", ago=ago) for ago in (15, 6))
    assert range_tags(week(20), week(0)).items() <= tick(shop, week(0))[0].tags.items()
    shop.observe()
    assert range_tags(week(8), week(0)).items() <= tick(shop, week(0))[0].tags.items()


def test_a_round_follows_only_a_tick_that_succeeded(shop, endpoint, instance):
    shop.rubric(JUDGED)
    shop.log([row(3)])
    backfill = range_tags(week(2), week(2))
    assert execute(shop, instance, "observe", tags=backfill).success
    assert not sense(shop, instance, "after_tick").run_requests

    ticked = range_tags(week(1), week(0)) | {automation.TICK_TAG: "true"}
    working, endpoint.script["grade"] = endpoint.script["grade"], lambda _: failure(404)
    assert not execute(shop, instance, "observe", tags=ticked).success
    assert not sense(shop, instance, "after_tick").run_requests

    endpoint.script["grade"] = working
    execute(shop, instance, "observe", tags=ticked)
    sensed = sense(shop, instance, "after_tick")
    assert len(sensed.run_requests) == 1
    assert not sense(shop, instance, "after_tick", sensed.cursor).run_requests


def test_a_failed_publishing_run_is_tried_again(shop, github, instance, monkeypatch):
    shop.traffic()
    shop.round()
    github.faults.append(("POST", "pulls", (500, {}), False))
    (first,) = sense(shop, instance, "on_accepted").run_requests
    assert not execute(shop, instance, "publish", tags=first.tags).success
    assert not sense(shop, instance, "on_accepted").run_requests

    monkeypatch.setattr(automation, "FIRST_RETRY_SECONDS", 0)
    (second,) = sense(shop, instance, "on_accepted").run_requests
    assert second.run_key != first.run_key
    assert execute(shop, instance, "publish", tags=second.tags).success
    assert not sense(shop, instance, "on_accepted").run_requests
    assert len(github.pulls) == 1


def test_publishing_a_rejected_candidate_by_hand_does_nothing(shop, github, instance):
    shop.configure(gate={"max_rounds": 1})
    shop.traffic(40)
    _, trial = shop.round()
    assert trial.verdict.status == "rejected"
    for config in ({}, {"candidate": trial.candidate.id}):
        run_config = {"ops": {"shop_propose": {"config": config}}}
        assert execute(shop, instance, "publish", run_config=run_config).success
    assert (github.pulls, list(github.branches)) == ([], ["main"])


def test_a_run_from_the_command_line_shows_in_dagster(shop, rsi, instance):
    shop.traffic(60, ago=2)
    shop.traffic(60, start=60)
    shop.log([{"id": "no input"}])
    assert not rsi("run", shop.folder).error
    jobs = [run.job_name for run in instance.get_runs() if run.is_success]
    assert jobs == ["shop_publish", "shop_improve", "shop_observe"]

    shown = {}
    for name in ASSETS:
        weeks = [str(week(1))] if name in WEEKLY else None
        wanted = dg.AssetRecordsFilter(dg.AssetKey(["shop", name]), asset_partitions=weeks)
        (record,) = instance.fetch_materializations(wanted, limit=5).records
        shown[name] = {k: v.value for k, v in record.asset_materialization.metadata.items()}
        assert shown[name]["cost"]
        assert shown[name]["rows"].records
    assert shown["traces"]["dagster/row_count"] == 60
    openings = [
        f"{week(1)}: 60 traces",
        "Quality is 25.0",
        "cause of",
        "largest",
        "An edit",
        "Accepted.",
    ]
    for name, due in zip(ASSETS, openings, strict=True):
        assert (next(iter(shown[name])), due in shown[name]["found"]) == ("found", True)
    assert "Refund requests miss billing" in shown["issue_labels"]["scorecard"]
    assert "+- Send refund" in shown["gepa_candidates"]["result and diff"]
    assert shown["heldout_validations"]["verdict"] == "accepted"

    def passed(asset, name):
        key = dg.AssetCheckKey(dg.AssetKey(["shop", asset]), name)
        return instance.get_latest_asset_check_evaluation_record(key).evaluation.passed

    assert not passed("traces", "rows_readable")
    assert passed("heldout_validations", "gain_proven")
    assert passed("judge_agreement", "none_flagged")


def test_one_budget_covers_all_the_jobs_of_a_run(shop, endpoint, rsi):
    shop.configure(budget={"calls": 90})
    shop.traffic()
    assert "budget is spent" in rsi("run", shop.folder, "--json").json["verdict"]["reason"]
    assert (len(endpoint.requests), bool(endpoint.made("propose"))) == (90, True)


def test_a_chosen_dagster_home_is_used(tmp_path):
    os.environ["DAGSTER_HOME"] = str(tmp_path)
    assert dagster_home() == tmp_path


def test_one_agents_typo_is_shown_and_does_not_stop_the_others(shop, tmp_path, monkeypatch):
    (tmp_path / "agent.yaml").write_text("name: other\ncadense: weekly\n")
    monkeypatch.setenv("RSI_AGENTS", f"{tmp_path}:{shop.folder}")
    loaded = definitions_for(*find_agents())
    assert loaded.resolve_job_def("shop_observe")
    notice = loaded.resolve_asset_graph().get(dg.AssetKey("agents_that_do_not_load"))
    assert "did you mean 'cadence'" in notice.description
