# The Dagster instance. `dagster dev` reads this file here; `rsi` copies it to $RSI_HOME/dagster.
storage:
  sqlite:
    base_dir: .rsi/dagster  # where `rsi run` keeps its runs, so that `dagster dev` shows them too

telemetry:
  enabled: false

run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 300  # or a cancelled run keeps its pool slot

nux:
  enabled: false  # its invitation would cover the first page
