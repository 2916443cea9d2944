"""Checks a week of each live table's traffic against its limits. It imports only from the Lambda layer."""
