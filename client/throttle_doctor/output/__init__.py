"""Renders results for a terminal and as Markdown."""
