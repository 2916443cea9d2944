"""Tests a deployed stack end to end by throttling a temporary table. `run.py` has the control flow."""
