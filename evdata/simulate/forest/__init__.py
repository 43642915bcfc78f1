"""A forest, a quadrotor that flies through it, and a rig that is carried through it."""
