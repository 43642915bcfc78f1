"""Splits, and the models trained on them."""
