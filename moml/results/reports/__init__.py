"""Further questions asked of a fit. Each answer prints itself and gives plain tables."""
