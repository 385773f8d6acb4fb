import os
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic import command

from rsi_pipeline.errors import RsiError
from rsi_pipeline.progress import in_order
from rsi_pipeline.store import tables
from rsi_pipeline.store.database import Database, migrations
from rsi_pipeline_tests.support.shop import CHECKED, JUDGED, Shop, week


def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path):
    with Database(tmp_path).transaction() as connection:
        command.check(migrations(connection))  # raises on any difference
        assert set(tables.metadata.tables) < set(sa.inspect(connection).get_table_names())


def test_a_newer_store_is_refused(tmp_path):
    Database(tmp_path).write(sa.text("UPDATE rsi_alembic_version SET version_num = '9999'"))
    with pytest.raises(RsiError, match="newer rsi-pipeline"):
        Database(tmp_path)


def test_two_folders_cannot_share_a_name(shop, endpoint, tmp_path):
    with shop.session(), pytest.raises(RsiError, match="named shop already"):
        Shop(tmp_path / "other", endpoint).session()


def contents(shop):
    with shop.session() as session:
        kept = (tables.traces, tables.scores, tables.diagnoses, tables.issues)
        return [session.database.read(sa.select(t).order_by(*t.primary_key)) for t in kept]


def test_four_processes_backfill_the_same_rows_as_one(shop, rsi, tmp_path):
    shop.rubric(CHECKED, JUDGED)
    for ago in range(1, 15):
        shop.traffic(6, start=ago * 6, ago=ago)
    processes = [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "rsi_pipeline",
                "backfill",
                shop.folder,
                f"--from={week(first)}",
                f"--to={week(last)}",
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for first, last in [(14, 11), (10, 7), (7, 4), (3, 1)]
    ]
    outputs = [process.communicate(timeout=400)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    parallel = contents(shop)

    os.environ["RSI_HOME"] = str(tmp_path / "serial")
    assert not rsi("backfill", shop.folder, "--from", week(14), "--to", week(1)).error
    assert parallel == contents(shop)
    assert [len(rows) for rows in parallel[:2]] == [84, 168]


def test_stores_can_be_opened_side_by_side(tmp_path):
    homes = [tmp_path / str(number) for number in range(8)]
    for home in homes:
        home.mkdir()
    opened = in_order(Database, homes, "Opening", len(homes))
    assert [database.read(tables.traces.select()) for database in opened] == [[]] * len(homes)
