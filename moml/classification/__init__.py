"""The two papers' classifiers, and their formula call."""
