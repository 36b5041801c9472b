"""Text, HTML, LaTeX and plots."""
