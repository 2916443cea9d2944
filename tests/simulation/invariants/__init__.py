"""Properties that every run must satisfy, checked on emails, events, stored items and `findings` output.

Each invariant is a generator that yields the minute and description of each violation.
"""
