"""From a detector's sightings in frames to whole tracks."""
