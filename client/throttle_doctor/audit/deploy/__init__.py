"""Evaluates a template's settings against the live table's traffic or, without traffic, on their own."""
