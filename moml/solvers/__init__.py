"""Minimisers of penalised, weighted margin losses. They see arrays only."""
