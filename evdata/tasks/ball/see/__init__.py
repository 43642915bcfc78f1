"""The ball in one camera: finding it, following it, and scoring that."""
