"""The file of a saved rule: its stored names, its migrations and its container."""
