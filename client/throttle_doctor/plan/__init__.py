"""Predicts whether a table can serve a planned load or a full scan, and how to prepare it."""
