"""Fitting tracks to events."""
