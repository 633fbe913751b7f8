"""Every use of XLA or JAX internals. Each has a comment that names what it relies on."""
