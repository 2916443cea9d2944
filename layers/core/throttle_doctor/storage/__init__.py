"""Access to the stack's own findings table and work queue. Reads of monitored accounts are in `aws`."""
