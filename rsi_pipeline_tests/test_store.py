import os
import threading
from contextlib import closing
from datetime import date

import pytest
import sqlalchemy as sa
from alembic import command

from rsi_pipeline._util.errors import BudgetSpent, RsiError
from rsi_pipeline._util.progress import in_order
from rsi_pipeline.config.home import rsi_home
from rsi_pipeline.loop.diagnose import labels, scorecard, weeks
from rsi_pipeline.loop.ingest import imports
from rsi_pipeline.loop.judge.weeks import score_week
from rsi_pipeline.session import Session
from rsi_pipeline.store import ledger, tables
from rsi_pipeline.store.database import Database, migrations, open_database
from rsi_pipeline_tests.support.endpoint import failure
from rsi_pipeline_tests.support.servers import PASSWORD
from rsi_pipeline_tests.support.shop import CHECKED, HELDOUT, JUDGED, Shop, contrary, trace, week

on_each_store = pytest.mark.usefixtures("each_store")


def opened(_=None):
    return open_database(rsi_home())


def everything():
    with closing(opened()) as database:
        return {
            name: sorted(map(str, database.read(table.select())))
            for name, table in tables.metadata.tables.items()
        }


@on_each_store
def test_the_migrations_build_the_tables_that_the_code_uses():
    with opened().transaction() as connection:
        command.check(migrations(connection))  # raises on any difference
        assert set(tables.metadata.tables) < set(sa.inspect(connection).get_table_names())


def test_no_column_lies_behind_a_traces_body_which_sqlite_would_read_through():
    assert sa.inspect(opened().engine).get_columns("traces")[-1]["name"] == "body"


@on_each_store
def test_an_older_store_opens_whole(shop):
    with opened().transaction() as connection:
        tables.metadata.drop_all(connection)
        connection.execute(sa.text("DROP TABLE rsi_alembic_version"))
        command.upgrade(migrations(connection), "0004")
        old = sa.Table("traces", sa.MetaData(), autoload_with=connection)
        row = {"agent": "shop", "id": "t0", "week": week(1), "subject": "s", "content": "c"}
        flags = {"heldout": False, "observed": True}
        connection.execute(old.insert(), row | flags | {"body": trace().model_dump(mode="json")})
    with shop.session() as session:
        assert session.store.traces.between(*session.store.window()) == [trace()]
        assert [
            each.traces for each in scorecard.scorecard_of(session.agent, session.store).weeks
        ] == [1, 0]


@on_each_store
def test_a_newer_store_is_refused():
    opened().write(sa.text("UPDATE rsi_alembic_version SET version_num = '9999'"))
    with pytest.raises(RsiError, match="newer rsi-pipeline") as refusal:
        opened()
    assert PASSWORD not in str(refusal.value)


@on_each_store
def test_a_lock_keeps_out_a_second_holder_and_a_migration_waits_for_it():
    waiting = threading.Thread(target=opened)
    with opened().lock("migrate", "the store"):
        waiting.start()
        waiting.join(0.5)
        assert waiting.is_alive()
    waiting.join()


@on_each_store
def test_two_folders_cannot_share_a_name(shop, endpoint, tmp_path):
    with shop.session(), pytest.raises(RsiError, match="named shop already"):
        Shop(tmp_path / "other", endpoint).session()


def test_stores_can_be_opened_side_by_side(tmp_path):
    homes = [tmp_path / str(number) for number in range(8)]
    for home in homes:
        home.mkdir()
    stores = in_order(Database, homes, "Opening", len(homes))
    assert [database.read(tables.traces.select()) for database in stores] == [[]] * len(homes)


@on_each_store
def test_the_summaries_follow_every_change(shop):
    shop.traffic(40)
    shop.observe()
    changes = [
        lambda s: s.store.traces.add([trace(99, ago=2)]),
        lambda s: s.store.traces.move_to_train({f"customer-{n}" for n in HELDOUT[:5]}),
        lambda s: weeks.diagnose_weeks(
            s.agent.config, s.store, s.judge, s.program, s.plan(), [week(1)]
        ),
        lambda s: labels.label_week(s.store, s.judge, s.plan(), week(1), ""),
        lambda s: s.store.traces.replace([trace(0, output="late", ago=2)]),
        lambda s: s.store.decide(
            lambda made: made.merged(*(i.id for i in s.store.findings.issues()))
        ),
        lambda s: s.store.findings.use(week(1), ["another"]),
    ]
    with shop.session() as session:
        for change in changes:
            before = scorecard.scorecard_of(session.agent, session.store)
            change(session)
            after = scorecard.scorecard_of(session.agent, session.store)
            session.store.database.write(tables.summaries.delete())
            assert before != after == scorecard.scorecard_of(session.agent, session.store)


@on_each_store
def test_shards_judge_each_trace_once_within_one_budget(shop, endpoint):
    shop.rubric(JUDGED)
    shop.configure(judge={"shard_traces": 10}, budget={"calls": 25})
    shop.traffic(40)
    with shop.session() as session:
        imports.import_traces(session.agent, session.store)

    def worker(shard, run):
        with Session(session.agent, run) as own:
            try:
                score_week(own.store, own.judge, own.plan(), week(1), shard)
            except BudgetSpent:
                return "spent"

    assert "spent" in in_order(lambda n: worker(n, "first"), range(4), "", 4)
    assert len(endpoint.requests) == 25
    assert in_order(lambda n: worker(n, "second"), range(4), "", 4) == [None] * 4
    assert len({request.text for request in endpoint.requests}) == len(endpoint.requests) == 40


@on_each_store
@pytest.mark.litellm
def test_a_rate_limit_and_a_retry_after_hold_for_other_processes(shop, endpoint, monkeypatch):
    class Clock:
        now = 1000

        def time(self):
            return self.now

        def wait(self, seconds):
            self.now += seconds

        def is_set(self):
            return False

        set = is_set

    monkeypatch.setattr(ledger, "time", clock := Clock())
    shop.configure(models={"l1": {"name": "l1", "api_base": endpoint.url, "calls_per_minute": 6}})
    times = []
    endpoint.script["agent"] = lambda _: (times.append(clock.now), "Hello")[1]
    with shop.session() as first, shop.session() as second:
        first.gateway._stopped = second.gateway._stopped = clock  # what a wait is timed by
        for number, session in enumerate([first, second, first]):
            session.gateway.complete("l1", [{"role": "user", "content": str(number)}])
        second.store.ledger.pause(second.agent.config.models.l1, 45)
        first.gateway.complete("l1", [{"role": "user", "content": "later"}])
        assert times == [1000, 1010, 1020, 1065]

        replies = iter([failure(429, **{"Retry-After": "0.01"}), "Hello"])
        endpoint.script["agent"] = lambda _: next(replies)
        first.gateway.complete("l1", [{"role": "user", "content": "refused"}])
        assert first.store.database.read(sa.select(tables.paces.c.paused_until)) == [(1075.01,)]


def test_a_round_reads_a_random_sample_of_a_large_window(shop):
    with shop.session() as session:
        session.store.traces.add([trace(n, ago=1 + n % 2) for n in range(200)])
        sample = session.store.traces.between(date.min, date.max, most=50)
    assert (len(sample), len({t.time for t in sample}), len({t.id[:2] for t in sample}) > 5) == (
        50,
        2,
        True,
    )


def test_one_command_moves_the_whole_store_to_postgres(shop, github, postgres, rsi):
    shop.rubric(CHECKED, JUDGED)
    shop.traffic()
    shop.propose()
    shop.review(contrary, 5)
    card, before = rsi("issues", shop.folder, "--json").json, everything()
    assert "Set RSI_DATABASE_URL" in rsi("store", "move").error

    os.environ["RSI_DATABASE_URL"] = postgres.new_database()
    assert rsi("store", "move", "--json").json["rows"]["traces"] == 120
    assert everything() == before
    assert "nothing was moved" in rsi("store", "move").error
    assert everything() == before
    assert rsi("issues", shop.folder, "--json").json == card
    shop.review(contrary, 5, reviewer="Bo")  # new rows get numbers after the old ones
    shop.traffic(4, start=200)
    shop.observe()


def test_a_change_leaves_another_agents_rows_alone(shop, endpoint, tmp_path):
    other = Shop(tmp_path / "other", endpoint)
    other.configure(name="other")
    hidden = trace(HELDOUT[0])
    with shop.session() as ours, other.session() as theirs:
        for session in (ours, theirs):
            session.store.traces.add([hidden])
        ours.store.traces.move_to_train({hidden.subject})
        assert theirs.store.traces.by_id([hidden.id], heldout=False) == {}
        ours.store.removal.erase({hidden.subject}, [])
        assert (ours.store.traces.ids(), theirs.store.traces.ids()) == (set(), {hidden.id})
