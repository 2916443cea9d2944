"""Computes the changes that meet each scope's capacity requirement. It formats no text and prices nothing."""
