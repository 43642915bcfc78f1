"""Recording from devices."""
