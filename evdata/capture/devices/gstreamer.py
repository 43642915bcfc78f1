"""Any GStreamer pipeline, such as `nvarguscamerasrc` on a Jetson, with its buffers' own times.

The pipeline runs in `gst-launch-1.0`, so no Python bindings are needed, and hands over raw frames
in Matroska.
"""

import fcntl
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress

from evdata.capture.device import DeviceError, Settings, without_secrets
from evdata.capture.devices.cameras import OPEN_TIMEOUT_S, READ_TIMEOUT_S, FfmpegCamera
from evdata.core.errors import FormatError

PROGRAM = "gst-launch-1.0"
INSTALL = "sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good"

# Matroska counts milliseconds unless told otherwise.
_SINK = (
    "! videoconvert ! video/x-raw,format={RGB,GRAY8} ! queue max-size-bytes=100000000 "
    "! matroskamux streamable=true timecodescale=1000 ! fdsink sync=false"
)


class GStreamer(FfmpegCamera):
    def __init__(self, address: str, settings: Settings) -> None:
        if not shutil.which(PROGRAM):
            raise DeviceError(f"{PROGRAM} is not installed; run: {INSTALL}")
        try:
            words = shlex.split(address)
        except ValueError as error:
            raise FormatError(f"the pipeline's quotes do not match ({error})") from None
        self.settings, self._log = settings, tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, Ctrl-C reaches it only through the recorder.
        self._process = subprocess.Popen(
            [PROGRAM, "-q", *words, *_SINK.split()],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        assert self._process.stdout
        # FFmpeg can time out only on a pipe that does not block.
        os.set_blocking(self._process.stdout.fileno(), False)
        with suppress(AttributeError, OSError):  # only Linux has larger pipes
            fcntl.fcntl(self._process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
        try:
            pipe = f"pipe:{self._process.stdout.fileno()}"
            self.open(pipe, f"gst:{without_secrets(address)}", "matroska", {})
        except DeviceError:
            self._stop()
            raise DeviceError(
                f"the pipeline gives no video ({self._complaint()}); fix it"
            ) from None

    def ended(self) -> None:
        if self._process.wait(READ_TIMEOUT_S):
            raise DeviceError(f"the pipeline stopped ({self._complaint()})")

    def close(self) -> None:
        self._stop()
        super().close()
        self._log.close()

    def _stop(self) -> None:
        self._process.terminate()
        with self._process:
            pass

    def _complaint(self) -> str:
        self._log.seek(0)
        lines = self._log.read(1 << 16).decode(errors="replace").splitlines()
        found = (line for line in lines if line.startswith(("ERROR", "WARNING")))
        return without_secrets(next(found, f"no frame within {OPEN_TIMEOUT_S} s"))
