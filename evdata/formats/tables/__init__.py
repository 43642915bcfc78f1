"""Events as columns of numbers, in text or in NumPy's files."""
