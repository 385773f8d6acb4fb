"""Dagster assets, checks, jobs, schedules and sensors."""
