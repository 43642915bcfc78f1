"""From stored recordings to other tools' files."""
