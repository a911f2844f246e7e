"""Routes on a user's own map."""
