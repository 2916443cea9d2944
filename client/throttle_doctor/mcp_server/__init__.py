"""Exposes the API as read-only tools for a coding assistant, over the Model Context Protocol."""
