"""Running stages, alone or as the steps of a recipe."""
