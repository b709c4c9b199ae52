"""The resource simulator: graphs, chips, mappings and what they cost."""
