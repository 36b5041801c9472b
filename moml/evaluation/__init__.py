"""Judging a rule by rerunning the procedure without the patients it is scored on."""
