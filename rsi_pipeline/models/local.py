"""Installs, starts and stops the local model."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from rsi_pipeline._util.errors import ModelDown
from rsi_pipeline._util.locks import exclusively
from rsi_pipeline._util.progress import say

WEIGHTS = "HuggingFaceTB/SmolLM3-3B"
# The converter pins its own transformers, so the server gets an environment of its own.
PACKAGES = [
    "torch==2.13.0",
    "optimum-intel==2.2.0",
    "openvino==2026.4.1",
    "openvino-genai==2026.4.1.0",
    "openvino-tokenizers==2026.4.1.0",
    "nncf==3.4.0",
    "outlines-core==0.2.14",
]
NO_USAGE_REPORTS = {"CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}  # OpenVINO reads CI


@contextmanager
def serve() -> Iterator[str]:
    """Yields the address of an OpenAI-compatible endpoint on loopback."""
    home = user_cache_path("rsi-pipeline", ensure_exists=True)
    python, model, log = home / "venv/bin/python", home / "model", home / "local-model.log"
    with exclusively(home / "lock", "the local model"), log.open("w") as output:
        options: dict[str, Any] = {"stderr": output, "env": os.environ | NO_USAGE_REPORTS}
        failure = f"The local model did not start. See {log}, or pass --model with a hosted one."
        if not (home / "ready").exists():
            say(
                f"The local model is not set up yet. This downloads {WEIGHTS} from Hugging Face "
                f"(6 GB) and OpenVINO and PyTorch from PyPI (2 to 6 GB), and converts it in {home}."
                " It needs 10 GB of memory and happens once. Press Ctrl-C to stop."
            )
            for doing, command in _setup(python, model):
                say(f"  {doing}")
                if subprocess.run(command, stdout=output, **options).returncode:
                    raise ModelDown(failure)
            (home / "ready").touch()
        say(f"Starting the local model, {WEIGHTS}.")
        # -P keeps this folder's modules from shadowing the server's imports.
        command = [python, "-P", Path(__file__).with_name("local_server.py"), model]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes, **options) as server:
            try:
                address = server.stdout.readline().strip() if server.stdout else ""
                if not address.startswith("http://"):
                    raise ModelDown(failure)
                yield address
            finally:
                server.kill()


def _setup(python: Path, model: Path) -> list[tuple[str, list[Any]]]:
    pip, converter = [python, "-m", "pip"], python.with_name("optimum-cli")
    export = [converter, "export", "openvino", "-m", WEIGHTS]
    export += ["--task", "text-generation-with-past", "--weight-format", "int8", "--sym", model]
    return [
        ("Making an environment", [sys.executable, "-m", "venv", python.parents[1]]),
        ("Installing OpenVINO (about 2 minutes)", [*pip, "install", *PACKAGES]),
        # It comes with the converter, is not used, and does not load beside a CPU build of torch.
        ("Removing torchvision", [*pip, "uninstall", "-y", "torchvision"]),
        ("Downloading and converting the model (5 minutes or more)", export),
    ]
