"""Matplotlib code that several packages share. Only modules that plot import it."""
