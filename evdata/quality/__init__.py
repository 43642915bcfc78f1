"""Looking at files and datasets."""
