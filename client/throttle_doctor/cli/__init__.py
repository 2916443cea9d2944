"""The `throttle-doctor` command-line interface."""
