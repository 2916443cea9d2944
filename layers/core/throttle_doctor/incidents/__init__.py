"""The incident state machine: tracks each table from its first throttle to its recovery. It does no I/O."""
