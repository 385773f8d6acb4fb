load_from:
  - python_module: rsi_pipeline.definitions
