"""iniVation's AEDAT files, versions 1 to 4."""
