import gc
import json
import os
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from more_itertools import distribute

from rsi_pipeline import cli
from rsi_pipeline.models import health, local, profiles, provider
from rsi_pipeline.sdk.failures import background
from rsi_pipeline_tests.support import client, cores, quick, servers
from rsi_pipeline_tests.support import github as scripted
from rsi_pipeline_tests.support.endpoint import Endpoint
from rsi_pipeline_tests.support.http import Hook
from rsi_pipeline_tests.support.lane import Lane
from rsi_pipeline_tests.support.released import Release, Released
from rsi_pipeline_tests.support.shop import PROMPT, Shop

ROOT = Path(__file__).parents[1]
OURS = ("RSI_", "DAGSTER_", "GITHUB_TOKEN", "GITLAB_", "LANGFUSE_", "OTEL_")
PROVIDERS = ("OPENAI_", "AZURE_", "ANTHROPIC_", "GEMINI_", "AWS_", "OPENROUTER_", "OLLAMA_")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # each full collection walks the objects of Dagster and PyTorch
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    cores.keep_to_one(int(worker.removeprefix("gw")))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run the tests that need no service.")


def pytest_collection_modifyitems(config, items):
    """Each worker takes one stretch of the list. The long tests go near the start of each."""
    if config.option.quick:
        items[:] = filter(quick.is_quick, items)
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    long = [item for item in items if item.path.name in ("test_end_to_end.py", "test_faults.py")]
    stretch = len(items) // workers
    items[:] = [item for item in items if item not in long]
    for number, own in enumerate(distribute(workers, reversed(long))):
        items[number * stretch + workers : number * stretch + workers] = own


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own store and environment, and none can start the local model."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(OURS) or name.startswith(PROVIDERS):
            del os.environ[name]
    os.environ["RSI_HOME"] = str(tmp_path / "home")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    profiles.profile_of.cache_clear()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "serve", lambda: pytest.fail("a test reached for the local model"))
    monkeypatch.setattr(health, "FIRST_PAUSE_SECONDS", 0.002)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(autouse=True)
def plain_client(request, monkeypatch):
    if not request.node.get_closest_marker("litellm"):
        monkeypatch.setattr(provider, "complete", client.complete)


@pytest.fixture(autouse=True, scope="session")
def no_services(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        if request.config.option.quick:
            quick.close_doors(monkeypatch)
        yield


@pytest.fixture(scope="session")
def postgres():
    if not servers.INITDB:
        pytest.skip("Postgres is not installed")
    with closing(servers.Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request):
    if request.param == "postgres":
        os.environ["RSI_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()


@pytest.fixture
def hook():
    with closing(Hook()) as server:
        os.environ["HOOK"] = f"{server.url}/secret-path"
        yield server


@pytest.fixture
def endpoint():
    server = Endpoint()
    yield server
    server.close()


@pytest.fixture
def shop(tmp_path, endpoint):
    return Shop(tmp_path / "shop", endpoint)


@pytest.fixture
def github(shop):
    server = scripted.GitHub({"prompt.md": PROMPT, "README.md": "Another file."})
    os.environ["GITHUB_TOKEN"] = scripted.TOKEN
    shop.configure(repository={"github": "shop/agent", "api_url": server.url})
    yield server
    server.close()


@pytest.fixture
def lane(shop):
    yield Lane(shop)
    background.this_process.cache_clear()  # or its counts would be written at exit, elsewhere


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def released(request, release, endpoint):
    """On SQLite, unless it is given the parameter `postgres`."""
    release.restore()
    if getattr(request, "param", None) == "postgres":
        release.restore_in(request.getfixturevalue("postgres"))
    return Released(release.folder, endpoint)


@pytest.fixture
def public_data():
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@dataclass
class Result:
    error: str | int | None  # what the process would exit with
    out: str
    err: str

    @property
    def json(self):
        assert not self.error, self.error
        return json.loads(self.out)


@pytest.fixture
def rsi(monkeypatch, capsys):
    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["rsi", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        return Result(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def ask(shop, rsi):
    def run(prompt, *options):
        """Gives the exit code and the JSON."""
        if prompt:
            Path("new.md").write_text(prompt)
            options = ("--prompt", "new.md", *options)
        result = rsi("test", shop.folder, "--json", *options)
        assert isinstance(result.error, int), result.error
        return result.error, json.loads(result.out)

    return run
