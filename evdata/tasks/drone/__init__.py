"""Object detection on event histograms with a two-channel YOLO."""
