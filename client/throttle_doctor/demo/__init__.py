"""Runs the real handlers against a simulated account, with a scripted incident for each cause."""
