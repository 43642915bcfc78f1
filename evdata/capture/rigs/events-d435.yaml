# An event camera beside a RealSense D435, as for obstacle avoidance.
events:
  device: evk4  # or davis346, dvxplorer
depth:
  device: realsense
  size: 640x480
  depth_size: 640x480
  fps: 30
  emitter: false  # true needs an infrared filter on the event camera
