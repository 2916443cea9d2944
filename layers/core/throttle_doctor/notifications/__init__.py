"""Decides when an incident notifies or pages, renders its messages, and publishes them."""
