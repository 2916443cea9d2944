"""Derives findings from evidence. It is pure, so saved evidence gives the same findings offline."""
