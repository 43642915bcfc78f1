"""Takes: recordings that are still being written, and survive a crash."""
