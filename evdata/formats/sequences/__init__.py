"""Public datasets' layouts, and folders of images."""

from evdata.formats.format import Format

_HDF5 = rb"(?s)(.{512})?\x89HDF\r\n\x1a\n"  # MATLAB writes 512 bytes of its own first


def _format(
    name: str, signature: bytes | None, reader: str, probe: str, companions: str | None = None
) -> Format:
    here = "evdata.formats.sequences."
    return Format(name, signature, here + reader, here + probe, companions and here + companions)


FORMATS = (
    _format("DSEC", None, "dsec:open_dsec", "folders:is_dsec"),
    _format("FRED", None, "fred:open_fred", "folders:is_fred"),
    _format("RPG text", None, "rpg:open_rpg", "folders:is_rpg"),
    _format("evfly", None, "evfly:open_evfly_folder", "folders:is_evfly"),
    _format(
        "image folder",
        None,
        "image_folder:open_image_folder",
        "folders:is_image_folder",
        "image_folder:companions",
    ),
    _format(
        "Gen1 and 1Mpx",
        rb"%|\x89HDF",
        "automotive:open_automotive",
        "folders:has_boxes_beside",
        "automotive:companions",
    ),
    _format("MVSEC", _HDF5, "mvsec:open_mvsec", "hdf5_layouts:is_mvsec", "mvsec:companions"),
    _format("M3ED", _HDF5, "m3ed:open_m3ed", "hdf5_layouts:is_m3ed", "m3ed:companions"),
    _format("evfly", _HDF5, "evfly:open_evfly_hdf5", "hdf5_layouts:is_evfly"),
    _format("HDF5", _HDF5, "hdf5_events:open_hdf5", "hdf5_layouts:has_events"),
)
