"""A document as text, HTML or LaTeX. Nothing here knows of rules."""
