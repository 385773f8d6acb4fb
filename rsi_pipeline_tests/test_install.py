import os
import subprocess
import sys
import zipfile

from rsi_pipeline_tests.conftest import ROOT


def test_the_wheel_carries_all_that_an_example_needs(tmp_path, endpoint):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)

    assert str(tmp_path) in python(
        "-c", "from rsi_pipeline.config.shipped import ROOT; print(ROOT)"
    )
    (tmp_path / "train.csv").write_text(
        "text,category\nA refund please,billing\nA parcel,shipping\n"
    )
    python("-m", "rsi_pipeline", "init", "router", "--example=support_routing", "--data=.")
    endpoint.always({"queue": "billing"})
    report = python("-m", "rsi_pipeline", "run", "router", f"--api-base={endpoint.url}")
    assert "Scorecard" in report
    assert len(endpoint.made("agent")) == 2
