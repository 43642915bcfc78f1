"""Finds a target's points in frames and in events."""
