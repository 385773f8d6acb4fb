"""`pytest --quick` skips a test when it first reaches for a service, so none needs a mark."""

import sys

import pytest

FIXTURES = {"postgres", "release", "public_data"}
# Each starts a service, loads a large library or model, or plays the whole loop, which does both.
DOORS = {
    "rsi_pipeline.defs.instance.dagster_home": "Dagster",
    "dagster.DagsterInstance.__init__": "Dagster",
    "rsi_pipeline.models.embeddings._load": "the embedding model",
    "rsi_pipeline.models.library.litellm": "litellm",
    "rsi_pipeline_tests.support.shop.Shop.observe": "the embedding model",
    "playwright.sync_api.PlaywrightContextManager.__init__": "Chromium",
}


def is_quick(item):
    marks = {mark.name for mark in item.iter_markers()}
    return not (FIXTURES & set(item.fixturenames) or marks & {"litellm", "slow"})


def close_doors(monkeypatch):
    import subprocess

    for path, service in DOORS.items():
        monkeypatch.setattr(path, lambda *_, needs=service, **__: pytest.skip(f"needs {needs}"))
    start = subprocess.Popen.__init__

    def only_small_programs(self, command, *more, **named):
        self._child_created = False  # its destructor asks
        if command[0] == sys.executable or "redis" in str(command[0]):
            pytest.skip("needs another process")
        start(self, command, *more, **named)

    monkeypatch.setattr(subprocess.Popen, "__init__", only_small_programs)
