"""Finite MDPs: their representation, loaders, graph algorithms and simulator."""
