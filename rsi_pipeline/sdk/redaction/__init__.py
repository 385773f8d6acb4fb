"""Takes personal data and secrets out of text."""
