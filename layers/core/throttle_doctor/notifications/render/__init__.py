"""Renders findings and incidents as email, chat and EventBridge messages."""
