"""The state of a search, its budget, and the searchers that need no policy."""
