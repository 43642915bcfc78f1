"""The formats that can be exported, without importing their writers."""

from importlib.metadata import entry_points
from typing import TYPE_CHECKING, NamedTuple

from evdata.core.errors import NotFoundError

if TYPE_CHECKING:
    from evdata.core.samples import Kind

ENTRY_POINTS = "evdata.export_formats"


class FileFormat(NamedTuple):
    """A file for each recording."""

    name: str
    suffix: str
    writer: str
    """Called with a path and a `Source`."""
    holds: tuple["Kind", ...] = ("events",)
    one_camera: bool = True
    """Whether a file takes only one stream of each kind, and needs events."""


class SetFormat(NamedTuple):
    """One training set from all the recordings."""

    name: str
    writer: str
    """Called with an empty folder and a `Selection`. Returns how many instants each split got."""


_CAMERAS: tuple["Kind", ...] = ("events", "frames", "depth")
_IN_BAGS: tuple["Kind", ...] = (*_CAMERAS, "imu", "triggers", "poses", "commands")
PREVIEW = FileFormat("mp4", ".mp4", "evdata.export.preview:write_preview", _CAMERAS, False)
"""Its writer needs random access, and so takes the recording in place of a `Source`."""

FORMATS = (
    FileFormat("evt3", ".raw", "evdata.formats.prophesee.raw:write_evt3", ("events", "triggers")),
    FileFormat(
        "aedat4",
        ".aedat4",
        "evdata.formats.inivation.aedat4_writer:write_aedat4",
        ("events", "frames", "imu", "triggers"),
    ),
    FileFormat("dat", ".dat", "evdata.formats.prophesee.dat:write_dat"),
    FileFormat("csv", ".csv", "evdata.formats.tables.text_events:write_csv"),
    FileFormat("dsec", ".h5", "evdata.formats.sequences.dsec_events:write_dsec"),
    FileFormat("bag", ".bag", "evdata.formats.bags.writing:write_ros1", _IN_BAGS, False),
    FileFormat("mcap", ".mcap", "evdata.formats.bags.writing:write_mcap", _IN_BAGS, False),
    PREVIEW,
    SetFormat("yolo", "evdata.export.image_sets:write_yolo_set"),
    SetFormat("coco", "evdata.export.image_sets:write_coco_set"),
    SetFormat("mot", "evdata.export.image_sets:write_mot_set"),
    SetFormat("prophesee", "evdata.export.event_sets:write_prophesee_set"),
    SetFormat("rvt", "evdata.export.event_sets:write_rvt_set"),
    SetFormat("evfly", "evdata.export.evfly:write_evfly_set"),
    SetFormat("circles", "evdata.export.tables:write_circles_set"),
    SetFormat("tracks", "evdata.export.tables:write_tracks_set"),
)


def find_format(name: str) -> FileFormat | SetFormat:
    added = (entry.load() for entry in entry_points(group=ENTRY_POINTS))
    known = {each.name: each for each in (*added, *FORMATS)}
    if name.lower() not in known:
        raise NotFoundError(f"no export format {name!r}; choose from {', '.join(known)}")
    return known[name.lower()]
