"""What the pipeline remembers, on SQLite or Postgres."""
