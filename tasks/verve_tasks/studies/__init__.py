"""The experiments of the source papers, one per module. See `verve_py.studies` for the API."""
