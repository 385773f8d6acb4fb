"""Finds likely failures among the traces that L1's random sample leaves out."""
