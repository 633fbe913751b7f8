"""Tabular Monte Carlo, temporal-difference and model-based learners."""
