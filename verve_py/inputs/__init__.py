"""Validation and parsing of observations, rewards, action masks and batches of them."""
