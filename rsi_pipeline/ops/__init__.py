"""Running unattended: ticks, alerts, retention, erasure and renaming."""
