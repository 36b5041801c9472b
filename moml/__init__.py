"""Individualized treatment rules for two or more arms."""
