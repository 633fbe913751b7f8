"""The `run` command. Only `command` may be imported at startup; the other modules load JAX."""
