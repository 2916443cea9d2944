"""Determines a finding's origin: the change in load or settings that made traffic exceed a limit."""
