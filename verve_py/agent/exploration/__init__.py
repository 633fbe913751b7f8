"""The intrinsic reward and the behaviour policy."""
