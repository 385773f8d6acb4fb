"""The steps from traces to a pull request. `round.py` shows them in order."""
