"""Statistics of annotators and items, computed from the votes alone."""
