"""The site comes with the agent."""

import shutil
from pathlib import Path
from typing import Any


def prepare(folder: Path, seed: int, data: Path | None) -> dict[str, Any]:
    for name in ("jobsite.py", "forms.yaml"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    return {}
