"""A store, and its agents' folders, as the last release left them."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
import yaml

from rsi_pipeline.config import ROLES
from rsi_pipeline_tests.support.shop import Shop

RELEASE = "fea09c2"
SCRIPT = Path(__file__).with_name("make_released.py")


class Released:
    """`shop` has a history. `undecided` and `accepted` each have one candidate, not proposed."""

    def __init__(self, folder, endpoint):
        self.facts = json.loads((folder / "facts.json").read_text())
        self.fixer = folder / "fixer"
        self.shop, self.undecided, self.accepted = (
            Reopened(folder / name, endpoint) for name in ("shop", "undecided", "accepted")
        )


class Reopened(Shop):
    def __init__(self, folder, endpoint):
        self.folder, self.config = folder, yaml.safe_load((folder / "agent.yaml").read_text())
        self.configure(models={role: {"name": role, "api_base": endpoint.url} for role in ROLES})


class Release:
    """Made once. A store holds absolute paths, so each test's copy goes back to the same place."""

    def __init__(self, root):
        self.code, self.folder, self.saved = root / "code", root / "work", root / "saved"
        self.database = None
        packing = ["git", "-C", SCRIPT.parents[2], "archive", "-o", root / "code.tar", RELEASE]
        if not shutil.which("git") or subprocess.run(packing, capture_output=True).returncode:
            pytest.skip(f"the commit {RELEASE} is not in this copy's history")
        self.code.mkdir()
        subprocess.run(["tar", "-xf", root / "code.tar", "-C", self.code], check=True)
        self.folder.mkdir()
        self._run(SCRIPT)
        shutil.copytree(self.folder, self.saved, symlinks=True)

    def restore(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self.saved, self.folder, symlinks=True)
        os.environ["RSI_HOME"] = str(self.folder / "home")

    def restore_in(self, postgres):
        if not self.database:
            url = postgres.new_database()
            self._run("-m", "rsi_pipeline", "store", "move", RSI_DATABASE_URL=url)
            self.database = url.rpartition("/")[2]
        name = f"d{uuid.uuid4().hex}"
        with closing(psycopg2.connect(postgres.url("postgres"))) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name} TEMPLATE {self.database}")
        (self.folder / "home/rsi.db").unlink()
        os.environ["RSI_DATABASE_URL"] = postgres.url(name)

    def _run(self, *arguments, **more):
        others = {name: value for name, value in os.environ.items() if not name.startswith("RSI_")}
        own = {"PYTHONPATH": str(self.code), "RSI_HOME": str(self.folder / "home")}
        done = subprocess.run(
            [sys.executable, "-P", *arguments],
            cwd=self.folder,
            env=others | own | more,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
