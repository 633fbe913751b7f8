"""Observation encoding, input normalisation, and the RBF and tabular state representations."""
