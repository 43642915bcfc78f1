# An EVK4 beside a colour camera, as for drone detection.
events:
  device: evk4
  # bias_file: outdoors.bias
rgb:
  device: uvc:/dev/video0
  size: 1280x720
  fps: 30
  format: mjpeg
# For a Pi camera on a Jetson, replace rgb with:
# rgb:
#   device: "gst:nvarguscamerasrc ! video/x-raw(memory:NVMM),width=1280,height=720,framerate=30/1 ! nvvidconv ! video/x-raw,format=BGRx"
