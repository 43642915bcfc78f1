"""The ball in 3D: triangulation, the filter and its tuning."""
