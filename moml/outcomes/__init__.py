"""One object for each kind of outcome: how it is read, bounded, scored, linked and named."""
