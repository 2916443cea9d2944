"""The HTML report, the post-mortem and their charts."""
