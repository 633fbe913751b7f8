"""Benchmarks of RainbowAgent. They need `pip install minatar minigrid stable-baselines3`."""
