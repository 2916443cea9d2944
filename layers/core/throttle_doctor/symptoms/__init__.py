"""Derives symptoms from evidence: the throttled scope, the episode, the limit and the demand."""
