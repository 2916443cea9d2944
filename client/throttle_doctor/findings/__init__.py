"""Queries on stored incidents, and their result types."""
