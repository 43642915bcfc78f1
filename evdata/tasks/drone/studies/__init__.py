"""The drone paper's experiments, as `evdata study` commands."""
