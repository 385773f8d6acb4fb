"""Both kinds of error that redaction makes, and its time."""
