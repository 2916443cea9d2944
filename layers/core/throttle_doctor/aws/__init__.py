"""Adapters that read a monitored account and convert boto3 responses to domain types."""
