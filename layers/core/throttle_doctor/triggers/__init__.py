"""Parses incoming events into the tables to analyze. Makes no AWS calls."""
