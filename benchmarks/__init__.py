"""Counts AWS calls, and times the commands and handlers. docs/performance.md has the method and results.

- sections/: the benchmarks, one result table each
- harness/: the mock AWS server, its tables, and process measurement
- inputs.py: the scenarios, templates and logs that the benchmarks run on
"""
