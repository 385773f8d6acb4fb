"""Labels failures as they happen, groups them into clusters, and acts on bursts."""
