"""The fast lane: a label for each failure, clusters of siblings, and acts on bursts."""
