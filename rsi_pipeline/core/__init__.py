"""The records that the steps hand to each other, and plain functions on them."""
