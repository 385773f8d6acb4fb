"""L2: finds why a score is low, and groups the causes into issues."""
