"""Whole rounds, from trace files to a proposal, on scripted agents whose quality is known."""
