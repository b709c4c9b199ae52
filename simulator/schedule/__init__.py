"""The Mapping IR: an immutable tree, and the rewrites of it."""
