"""Pure JAX functions that every learner shares: TD targets, action selection, averages, PRNG."""
