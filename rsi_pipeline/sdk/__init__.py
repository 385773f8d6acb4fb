"""What runs inside the user's agent. The light install is built from it."""
