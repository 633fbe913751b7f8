"""Terminal output and figures. These import rich, matplotlib or JAX, so import them lazily."""
