"""`python -m rsi_pipeline.sdk.send DIR` is `rsi triage send DIR` for the light install."""

import sys
from pathlib import Path

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import count
from rsi_pipeline.config import load_config
from rsi_pipeline.sdk.failures.delivery import send

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python -m rsi_pipeline.sdk.send AGENT_FOLDER")
    try:
        print(f"Sent {count(send(load_config(Path(sys.argv[1]))), 'failure')}.")
    except RsiError as error:
        sys.exit(str(error))
