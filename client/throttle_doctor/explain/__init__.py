"""Finds and classifies the DynamoDB throttling errors in error texts and logs, offline.

    log -> segments -> entries -> error texts -> parsed errors  -> groups    -> advice
           exports/    entries    extraction     classification    aggregation  guidance, next_steps

`aggregation.count_errors` is the entry point. There is no parser for each SDK, because all SDKs pass on
the same few error codes and messages, which signatures.py lists.
"""
