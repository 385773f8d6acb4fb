"""L1: scores a trace against a rubric."""
