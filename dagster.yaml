# The Dagster instance. `dagster dev` reads this file here; `rsi` copies it to $RSI_HOME/dagster.
telemetry:
  enabled: false

run_monitoring:
  enabled: true
  # Without this, a cancelled run keeps its slots.
  free_slots_after_run_end_seconds: 300

concurrency:
  runs:
    max_concurrent_runs: 4
