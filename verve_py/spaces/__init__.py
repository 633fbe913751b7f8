"""Observation and action spaces: their declaration, Gymnasium conversion and action encoding."""
