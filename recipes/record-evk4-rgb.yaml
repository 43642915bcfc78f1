# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run record-evk4-rgb camchain=camchain.yaml seconds=30
description: Record a take with an EVK4 and a colour camera, then sync, label and tag it.

params:
  out: out           # gets dataset/
  devices: evk4-rgb  # or your own file, from `evdata doctor --write`
  name: flight-{n}
  seconds: null      # by default until Ctrl-C
  camchain: null     # Kalibr calibration, if the dataset has no rig yet
  detector: motion
  classes: drone

dataset: ${out}/dataset

steps:
  - record:
      recording: ${name}
      devices: ${devices}
      seconds: ${seconds}
  - rig import:
      file: ${camchain}
    when: camchain
  - sync
  - label detect:
      detector: ${detector}
      classes: ${classes}
  - label transfer
  - tag
