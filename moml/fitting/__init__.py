"""The one procedure that fits a rule, and the policy that it returns."""
