"""The result of a search, and the results that were saved."""
