"""What production says of the prompt's changes."""
