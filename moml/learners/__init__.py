"""Learners: each turns a task into a rule."""
