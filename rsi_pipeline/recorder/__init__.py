"""Runs inside the user's agent: records its runs, and replays its tools when it is rerun."""
