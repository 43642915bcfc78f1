# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run record-stereo-evk4 devices=my-pair.yaml seconds=30
description: Record a take with two EVK4s on one clock, and tag it.

params:
  out: out              # gets dataset/
  devices: stereo-evk4  # or your own file, with the cameras' serial numbers
  name: rally-{n}
  seconds: null         # by default until Ctrl-C
  camchain: null        # Kalibr calibration, with the left camera as cam0

dataset: ${out}/dataset

steps:
  - record:
      recording: ${name}
      devices: ${devices}
      seconds: ${seconds}
  - rig import:
      file: ${camchain}
      cameras: [cam0=left, cam1=right]
    when: camchain
  - tag
