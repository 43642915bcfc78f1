"""Detecting, importing and transferring boxes."""
