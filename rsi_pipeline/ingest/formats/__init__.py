"""One module for each tracing format, and one for each convention of attributes."""
