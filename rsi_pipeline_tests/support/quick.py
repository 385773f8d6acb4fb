"""`pytest --quick` skips a test when it first reaches for a service, so none needs a mark."""

import subprocess
from pathlib import Path

import pytest

FIXTURES = {"release", "public_data", "wheels", "source"}
# The ways to each service. `Shop.observe` would first score every trace in vain.
DOORS = {
    "rsi_pipeline.defs.instance.dagster_home": "Dagster",
    "dagster.DagsterInstance.__init__": "Dagster",
    "rsi_pipeline.models.embeddings.Embedder.__call__": "the embedding model",
    "rsi_pipeline_tests.support.shop.Shop.observe": "the embedding model",
    "playwright.sync_api.PlaywrightContextManager.__init__": "Chromium",
    "rsi_pipeline_tests.support.servers.Postgres.__init__": "Postgres",
    "rsi_pipeline_tests.support.servers.Redis.__init__": "Redis",
}


def is_quick(item):
    marks = {mark.name for mark in item.iter_markers()}
    return not (FIXTURES & set(item.fixturenames) or marks & {"litellm", "slow"})


def close_doors(monkeypatch):
    for path, service in DOORS.items():
        monkeypatch.setattr(path, lambda *_, needs=service, **__: pytest.skip(f"needs {needs}"))
    start = subprocess.Popen.__init__

    def only_small_programs(self, command, *more, **named):
        self._child_created = False  # its destructor asks
        if Path(command[0]).name.startswith(("python", "rsi")):
            pytest.skip("needs another process")
        start(self, command, *more, **named)

    monkeypatch.setattr(subprocess.Popen, "__init__", only_small_programs)
