"""Where state lives on this machine."""

import os
from pathlib import Path


def rsi_home() -> Path:
    home = Path(os.environ.get("RSI_HOME") or ".rsi").expanduser().resolve()
    if not home.exists():
        home.mkdir(parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")  # it holds users' text
    return home
