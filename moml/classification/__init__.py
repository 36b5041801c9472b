"""FB-SVM and the angle-based classifier, and their formula call."""
