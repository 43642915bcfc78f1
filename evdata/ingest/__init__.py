"""From files to stored streams."""
