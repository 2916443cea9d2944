"""An in-memory monitored account that returns AWS-shaped responses, for the demo, tests and benchmarks.

Every name comes from the AWS references, and none is imported from aws/. A query with a wrong dimension
therefore returns an empty series, as it would on AWS.
"""
