"""Puts frame streams on the event clock by zero-mean normalised cross-correlation (ZNCC)."""
