"""Parses CloudWatch Logs and CloudTrail exports. The entry point is `segments.iter_segments`."""
