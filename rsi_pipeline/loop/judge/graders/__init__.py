"""The ways to score a trace in code. To add one, write a `Grader` and list it here."""

from rsi_pipeline.loop.judge.graders import actions, calls, check, limits, python, validator

GRADERS = (
    check.Check,
    calls.Calls,
    actions.Actions,
    limits.Limits,
    validator.Validator,
    python.Python,
)
