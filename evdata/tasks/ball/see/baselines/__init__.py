"""What the pipeline is compared with. Each is called on packets of events, as `Detector` is."""
