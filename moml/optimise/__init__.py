"""The objective, and the solvers that minimise it. They see arrays only."""
