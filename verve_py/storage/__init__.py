"""Saves and loads agents as XML. Only `reader` and `writer` need lxml, so import them lazily."""
