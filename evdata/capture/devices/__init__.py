"""One module for each kind of device."""

KINDS = {
    "evk4": "evdata.capture.devices.evk4:Evk4",
    "davis346": "evdata.capture.devices.inivation:Davis346",
    "dvxplorer": "evdata.capture.devices.inivation:Dvxplorer",
    "realsense": "evdata.capture.devices.realsense:RealSense",
    "uvc": "evdata.capture.devices.cameras:UsbCamera",
    "v4l2": "evdata.capture.devices.cameras:UsbCamera",
    "gst": "evdata.capture.devices.gstreamer:GStreamer",
    "replay": "evdata.capture.devices.replay:Replay",
    "sim": "evdata.capture.devices.simulated:SimulatedRig",
    **dict.fromkeys(
        ("rtsp", "rtsps", "http", "https", "tcp", "udp"),
        "evdata.capture.devices.cameras:NetworkCamera",
    ),
}
