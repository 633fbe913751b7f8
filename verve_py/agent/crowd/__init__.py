"""The vectorized agent, whose environments share one learner."""
