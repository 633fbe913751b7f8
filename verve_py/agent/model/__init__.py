"""The learned dynamics model, and rollouts in it."""
