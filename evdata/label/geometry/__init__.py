"""Where one camera's pixels and depth lie in another."""
