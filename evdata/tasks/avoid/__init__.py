"""Obstacle avoidance: depth from events, and a sideways velocity from depth."""
