"""Feature maps, and the search for the terms that matter."""
