"""An event sensor model, and scenes with known truth."""
