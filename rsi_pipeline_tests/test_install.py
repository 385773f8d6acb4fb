"""Both distributions, each in an environment of its own, outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import grimp
import pytest
from uv import find_uv_bin

from rsi_pipeline.core.prompts import version_of
from rsi_pipeline.sdk.redaction.redactor import Redactor
from rsi_pipeline_tests.conftest import ROOT
from rsi_pipeline_tests.support.shop import git
from rsi_pipeline_tests.test_redaction import HARMLESS, SAME
from rsi_pipeline_tests.test_watch import receiving, spooled

FULL, LIGHT = "rsi-pipeline", "rsi-pipeline-sdk"
HOST = ROOT / "rsi_pipeline_tests/support/light_host.py"
TEXTS = [*HARMLESS, *(text for forms in SAME.values() for text in forms)]
PINNED = ("--constraint", ROOT / "constraints.txt")
MODULE_OF = {"python-stdnum": "stdnum", "pyyaml": "yaml"}


def run(*command, succeeds=True, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment | variables, text=True, capture_output=True)
    assert (done.returncode == 0) == succeeds, done.stderr
    return done


class Environment:
    def __init__(self, folder, borrows=False):
        """One that `borrows` finds the full install's dependencies in the running environment."""
        self.bin = folder / "bin"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        if borrows:
            (site,) = folder.glob("lib/*/site-packages")
            (site / "zz_borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def pip(self, *arguments):
        run(find_uv_bin(), "pip", *arguments, "--python", self.bin / "python")

    def python(self, *arguments, **options):
        return run(self.bin / "python", "-P", *arguments, **options)

    def installed(self):
        """Which of the two `rsi_pipeline` is, after a replay has shown that it works."""
        code = """if True:
            import rsi_pipeline
            with rsi_pipeline.replay({"recorded": []}) as run:
                rsi_pipeline.tool(print)()
            assert "not called like this" in run.error
            print("compare" in rsi_pipeline.__all__ and rsi_pipeline.compare([0], [1]).status)
        """
        return {"undecided\n": FULL, "False\n": LIGHT}[self.python("-c", code).stdout]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository with the files as they are on disk, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("rsi_pipeline", "sdk", "agents", "rubrics"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "dagster.yaml", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "All")
    return folder


@pytest.fixture(scope="module")
def wheels(source, tmp_path_factory):
    """The light one is built from its sdist, away from the repository."""
    out = tmp_path_factory.mktemp("wheels")
    build = (find_uv_bin(), "build", "--no-build-isolation", "--python", sys.executable, "-o", out)
    run(*build, "--wheel", source)
    run(*build, "--sdist", source / "sdk")
    run(*build, "--wheel", *out.glob("*.tar.gz"))
    return {name: next(out.glob(f"{name.replace('-', '_')}-*.whl")) for name in (FULL, LIGHT)}


def test_the_full_wheel_carries_all_that_an_example_needs(wheels, tmp_path, endpoint):
    full = Environment(tmp_path / "full", borrows=True)
    full.pip("install", "--no-deps", wheels[FULL])
    Path("train.csv").write_text("text,category\nA refund please,billing\nA parcel,shipping\n")
    run(full.bin / "rsi", "init", "router", "--example=support_routing", "--data=.")
    endpoint.always({"queue": "billing"})
    report = run(full.bin / "rsi", "run", "router", f"--api-base={endpoint.url}").stdout
    assert ("Scorecard" in report, len(endpoint.made("agent"))) == (True, 2)


def test_the_full_install_from_git_has_the_files_of_its_wheel(source, wheels, tmp_path):
    full = Environment(tmp_path / "full", borrows=True)
    full.pip("install", "--no-deps", f"git+file://{source}")
    (site,) = tmp_path.glob("full/lib/*/site-packages")
    names = zipfile.ZipFile(wheels[FULL]).namelist()
    assert [name for name in names if not (site / name).exists()] == []
    assert full.installed() == FULL


def test_the_light_wheel_records_replays_and_delivers_a_labelled_failure(wheels, lane, tmp_path):
    light = Environment(tmp_path / "light")
    light.pip("install", *PINNED, wheels[LIGHT])
    with receiving(lane.shop, "a" * 16) as url:
        far = {"RSI_HOME": "far", "RSI_RECEIVER_URL": url, "RSI_RECEIVER_TOKEN": "a" * 16}
        done = light.python(HOST, lane.folder, *TEXTS, **far)
    row = json.loads(done.stdout)
    assert (row["input"], row["prompt_version"]) == (
        Redactor().value(TEXTS),
        version_of("Be kind."),
    )
    assert (Path("paid").exists(), done.stderr) == (True, "")
    assert [(each.cause, "ada@" in each.error) for each in lane.stored()] == [("CAPTCHA", False)]
    for name in ("compare", "Verdict"):
        said = light.python("-c", f"from rsi_pipeline import {name}", succeeds=False).stderr
        assert f"rsi_pipeline.{name} needs the full install" in said


def test_the_light_install_from_git_works_at_its_floors_and_sends_its_spool(source, lane, tmp_path):
    light = Environment(tmp_path / "light")
    floors = tomllib.loads((ROOT / "sdk/pyproject.toml").read_text())["project"]["dependencies"]
    oldest = ("--resolution=lowest-direct", "--only-binary=pydantic-core", "--only-binary=pyyaml")
    light.pip("install", *oldest, *floors, f"git+file://{source}#subdirectory=sdk")
    done = light.python(HOST, lane.folder, *TEXTS, RSI_DATABASE_URL="sqlite:///other.db")
    assert json.loads(done.stdout)["input"] == Redactor().value(TEXTS)
    assert re.fullmatch(r"The light install .* Set RSI_RECEIVER_URL\.\n", done.stderr)
    assert [f["label"]["cause"] for parcel in spooled() for f in parcel["failures"]] == ["CAPTCHA"]
    send = ("-m", "rsi_pipeline.sdk.send", lane.folder)
    assert light.python(*send, succeeds=False).stderr == done.stderr
    with receiving(lane.shop, "") as url:
        assert light.python(*send, RSI_RECEIVER_URL=url).stdout == "Sent 1 failure.\n"
    assert ([each.cause for each in lane.stored()], spooled()) == (["CAPTCHA"], [])


def test_the_light_install_works_from_a_target_folder(wheels, tmp_path):
    bare = Environment(tmp_path / "bare")
    bare.pip("install", "--no-deps", "--target", "task", wheels[LIGHT])
    code = "from rsi_pipeline import *; print(tool(abs)(-2))"
    assert bare.python("-c", code, PYTHONPATH="task").stdout == "2\n"


@pytest.mark.parametrize("is_editable", [False, True], ids=["wheel", "editable"])
def test_neither_install_breaks_the_other(is_editable, source, wheels, tmp_path):
    both = Environment(tmp_path / "both", borrows=True)
    full = ("--editable", source) if is_editable else (wheels[FULL],)
    both.pip("install", "--no-deps", wheels[LIGHT])
    both.pip("install", "--no-deps", *full)
    assert both.installed() == FULL
    both.pip("uninstall", LIGHT)
    assert both.installed() == FULL
    both.pip("install", "--no-deps", wheels[LIGHT])
    assert both.installed() == FULL
    # This reads the package's templates and the bundled files.
    both.python("-m", "rsi_pipeline", "init", "filler", "--example=form_filler")
    assert Path("filler/agent.yaml").exists()
    both.pip("uninstall", FULL)
    assert both.installed() == LIGHT


def test_the_sdk_imports_only_what_the_light_install_has(wheels):
    light, full = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT / "sdk", ROOT)
    )
    assert light["version"] == full["version"]
    needed = [re.fullmatch(r"([\w-]+)>=[\d.]+", each)[1] for each in light["dependencies"]]
    has = {MODULE_OF.get(name, name) for name in needed} | {"pydantic_core"}
    for name in zipfile.ZipFile(wheels[LIGHT]).namelist():
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        has.add(module.replace("_rsi_pipeline_sdk", "rsi_pipeline"))
    graph = grimp.build_graph("rsi_pipeline", include_external_packages=True, cache_dir=None)
    only_in_full = "rsi_pipeline.triage.inbox"
    graph.remove_import(importer="rsi_pipeline.sdk.failures.delivery", imported=only_in_full)
    used = graph.find_upstream_modules("rsi_pipeline.sdk", as_package=True)
    assert used - has - sys.stdlib_module_names == set()
