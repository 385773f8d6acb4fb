"""`watch`: gathers the evidence of a failure while its live state is in reach."""
