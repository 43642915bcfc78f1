"""Detecting, transferring and fixing boxes, and reprojecting depth."""
