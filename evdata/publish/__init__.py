"""Releases: a tagged version, made for others to use."""
