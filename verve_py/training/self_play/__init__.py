"""Self-play in a PettingZoo environment."""
