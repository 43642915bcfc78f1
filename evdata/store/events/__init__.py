"""Event streams: their layout in parts, the writer and the reader."""
