"""Public datasets' layouts, and folders of images."""

from evdata.formats.format import Format

_HERE = "evdata.formats.sequences"

FORMATS = (
    Format("RPG text", None, f"{_HERE}.rpg:open_rpg", f"{_HERE}.folders:is_rpg"),
    Format(
        "image folder",
        None,
        f"{_HERE}.image_folder:open_image_folder",
        f"{_HERE}.folders:is_image_folder",
        f"{_HERE}.image_folder:companions",
    ),
)
