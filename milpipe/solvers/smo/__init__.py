"""The SVM solver: sequential minimal optimisation, with warm starts along a path of costs."""
