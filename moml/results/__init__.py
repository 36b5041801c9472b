"""The result of a fit, with its reports and plots."""
