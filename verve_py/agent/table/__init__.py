"""Tabular learning and planning, for states that recur exactly."""
