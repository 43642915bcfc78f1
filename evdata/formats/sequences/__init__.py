"""Public datasets' layouts, and folders of images."""

from evdata.formats.format import Format

FORMATS = (Format("RPG text", None, "evdata.formats.sequences.rpg:open_rpg"),)
