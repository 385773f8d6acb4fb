"""The shipped CI jobs: their own scripts, run against loopback hosts, and the hosts' linters."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.codebase import MENDED, Codebase
from rsi_pipeline_tests.support.http import Loopback
from rsi_pipeline_tests.support.shop import git

GITHUB, GITLAB = ROOT / "ci/github.yml", ROOT / "ci/gitlab.yml"
ROUTES = {
    ("GET", "/repos/shop/agent/issues/7/comments"),
    ("POST", "/repos/shop/agent/issues/7/comments"),
    ("PATCH", "/repos/shop/agent/issues/comments"),
    *((verb, "/projects/shop%2Fagent/merge_requests/7/notes") for verb in ("GET", "POST", "PUT")),
}
NO_TOKEN = (
    "import os\nassert not {'GITHUB_TOKEN', 'GITLAB_TOKEN', 'RSI_DATABASE_URL'} & {*os.environ}"
)


class Comments(Loopback):
    """Both hosts' comments, in pages. A workflow's token may not ask who it is."""

    def __init__(self):
        self.all = []
        super().__init__()

    def add(self, body, name):
        user = {"login": name, "username": name, "type": "Bot" if name == "ci" else "User"}
        self.all.append({"id": len(self.all) + 1, "body": body, "user": user, "author": user})

    def ours(self):
        return [each["body"] for each in self.all if each["user"]["login"] == "ci"]

    def respond(self, method, path, headers, body):
        url = urlsplit(path)
        if "token" not in (headers["PRIVATE-TOKEN"], (headers["Authorization"] or "")[7:]):
            return 401, {}
        if url.path == "/user":
            return (200, {"username": "ci"}) if headers["PRIVATE-TOKEN"] else (403, {})
        is_edit = method in ("PATCH", "PUT")
        route, _, number = url.path.rpartition("/") if is_edit else (url.path, "", "")
        if (method, route) not in ROUTES:
            return 404, {}
        if method == "GET":
            page, size = (int(dict(parse_qsl(url.query))[key]) for key in ("page", "per_page"))
            return 200, self.all[(page - 1) * size : page * size]
        self.all[int(number) - 1].update(body) if is_edit else self.add(body["body"], "ci")
        return 200, {}


@pytest.fixture
def host():
    with closing(Comments()) as server:
        yield server


def bash(script, folder, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables |= {"PATH": path, "AGENT": "."}
    given = {k: v for k, v in os.environ.items() if k != "RSI_DATABASE_URL"} | variables
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=given, check=False).returncode


def on_github(folder, host, change, database):
    values = {
        "${{ github.event.pull_request.head.sha }}": change,
        "${{ github.event.pull_request.number }}": "7",
        "${{ github.token }}": "token",
        "${{ secrets.RSI_DATABASE_URL }}": database,
    }
    runner = {"GITHUB_REPOSITORY": "shop/agent", "GITHUB_API_URL": host.url}
    runner["RUNNER_TEMP"] = str(Path.cwd())
    *_, test, comment = yaml.safe_load(GITHUB.read_text())["jobs"]["test"]["steps"]
    return max(
        bash(
            step["run"], folder, **runner, **{k: values.get(v, "") for k, v in step["env"].items()}
        )
        for step in (test, comment)
    )


def on_gitlab(folder, host, change, database):
    job = yaml.safe_load(GITLAB.read_text())["rsi-test"]
    request = {"IID": "7", "PROJECT_PATH": "shop/agent", "TARGET_BRANCH_NAME": "main"}
    variables = {f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()}
    variables |= {"CI_COMMIT_SHA": change, "CI_API_V4_URL": host.url, "GITLAB_TOKEN": "token"}
    git(folder, "checkout", "--detach", change)
    script = "\n".join([*job["before_script"][:-1], *job["script"]])
    return bash(script, folder, **variables, RSI_DATABASE_URL=database)


@pytest.mark.slow
@pytest.mark.parametrize("job", [on_github, on_gitlab])
def test_a_job_keeps_one_comment_and_its_store_between_runs(shop, host, postgres, job):
    code, database = Codebase(shop), postgres.new_database()
    code.branch("fix", {"desks.py": NO_TOKEN + MENDED})
    code.branch("break", {"desks.py": "def queue_for(topic):\n    return 'nowhere'\n"})

    def run(name):
        git(Path.cwd(), "clone", code.folder, name)
        os.environ["RSI_HOME"] = str(Path(f"{name} home").resolve())
        return job(
            Path(name).resolve(), host, git(code.folder, "rev-parse", name).strip(), database
        )

    assert run("fix") == 0 and "**Accepted.**" in host.ours()[0]
    assert run("break") == 3
    (comment,) = host.ours()
    assert "**Rejected.**" in comment and "try 2" in comment


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_a_strangers_copy_of_the_comment_is_left_alone_and_an_error_ends_a_verdict(host, rsi, kind):
    def post(text, key="a"):
        Path("verdict.md").write_text(text)
        place = f"--{kind}=shop/agent", f"--api-url={host.url}", "--number=7", f"--key={key}"
        assert not rsi("comment", "verdict.md", *place).error

    os.environ[f"{kind.upper()}_TOKEN"] = "token"
    post("Accepted.")
    forged = host.all.pop()["body"]
    for _ in range(150):
        host.add(forged, "stranger")
    post("Accepted.")
    post("")
    post("Another agent.\n/merge", key="b")
    first, second = host.ours()
    assert "untested" in first and ("\n/merge" in second) == (kind == "github")
    assert {each["body"] for each in host.all[:150]} == {forged}


def test_neither_job_runs_for_a_fork():
    workflow = yaml.safe_load(GITHUB.read_text())
    assert list(workflow[True]) == ["pull_request"]  # YAML reads `on` as true
    assert workflow["jobs"]["test"]["if"].startswith(
        "github.event.pull_request.head.repo.full_name == github.repository &&"
    )
    forks = "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_MERGE_REQUEST_PROJECT_ID"
    assert yaml.safe_load(GITLAB.read_text())["rsi-test"]["rules"][0] == {
        "if": forks,
        "when": "never",
    }


def test_the_job_fits_gitlabs_schema():
    lint = sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.gitlab-ci"
    subprocess.run([*lint, GITLAB], check=True)


def test_the_workflow_passes_actionlint():
    lint = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".venv/tools/bin")
    subprocess.run([lint or pytest.skip("actionlint is not installed"), GITHUB], check=True)
