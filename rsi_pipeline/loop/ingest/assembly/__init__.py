"""Makes one trace of the spans of one run."""
