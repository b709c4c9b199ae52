"""The state of a search, its budget and objective, and the searchers that need no policy."""
