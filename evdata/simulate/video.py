"""Events from any video."""

from evdata.core import progress
from evdata.core.errors import ConflictError, FormatError
from evdata.formats.hints import Hints
from evdata.formats.registry import recognise
from evdata.formats.source import Source
from evdata.ingest.files import store_files, stream_entries, summarise
from evdata.ingest.stages import NamedFile
from evdata.represent.brightness import log_image
from evdata.simulate.sensor import simulate_events
from evdata.simulate.stages import SimulateVideo
from evdata.store.change import Change, Outcome
from evdata.store.frame_stream import FrameStream
from evdata.store.recording import Recording
from evdata.store.writing import write_streams


def simulate_video(recording: Recording, options: SimulateVideo) -> Outcome:
    require_new(recording)
    if (found := recognise(options.video).name) != "video":
        raise FormatError(
            f"{options.video} is {found}, not a video; give a video file or a pattern"
        )
    rgb = store_files(recording, [NamedFile(stream="rgb", path=options.video)], Hints())[
        "streams/rgb"
    ]
    frames = FrameStream(recording.dataset.history.storage, "rgb", rgb)
    timed = zip(frames.times.tolist(), map(log_image, frames), strict=True)
    blocks = simulate_events(progress.track(timed, "simulate", len(frames)), frames.size, options)
    source = Source.of_events(blocks, frames.size)
    streams = write_streams(recording, source, {"events": "events"}, rgb.device) | {"rgb": rgb}
    facts = {name: stream.count for name, stream in streams.items()}
    entries = stream_entries(streams) | {"meta/simulated": "events"} | options.entries()
    return Outcome(summarise(entries), facts, Change({recording.name: entries}))


def require_new(recording: Recording) -> None:
    if recording.name in recording.dataset:
        raise ConflictError(
            f"{recording.name} already holds other data, and sensor data is never replaced; "
            "choose another name, seed or dataset"
        )
