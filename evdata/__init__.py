"""From an event-camera rig's raw recordings to a labelled dataset and a fine-tuned model."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evdata import stages as stages
    from evdata.core.boxes import make_boxes as make_boxes
    from evdata.core.errors import EvdataError as EvdataError
    from evdata.core.events import Events as Events
    from evdata.formats.reading import read_events as read_events
    from evdata.recipe.run import run as run
    from evdata.store.dataset import Dataset as Dataset
    from evdata.store.dataset import open as open
    from evdata.store.recording import Recording as Recording

__version__ = "0.2.0"

# Resolved on first use, so that `import evdata` loads nothing heavy.
_HOMES = {
    "Dataset": "evdata.store.dataset",
    "EvdataError": "evdata.core.errors",
    "Events": "evdata.core.events",
    "Recording": "evdata.store.recording",
    "make_boxes": "evdata.core.boxes",
    "open": "evdata.store.dataset",
    "read_events": "evdata.formats.reading",
    "run": "evdata.recipe.run",
}


def __getattr__(name: str) -> Any:
    if name == "stages":
        return importlib.import_module("evdata.stages")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'evdata' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, "stages"])
