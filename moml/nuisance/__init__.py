"""Models of what is not the rule: assignment, outcome and dropout."""
