"""Table tennis: the ball in each camera, and its flight in 3D."""
