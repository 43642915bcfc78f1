# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run record-events-d435 camchain=camchain.yaml seconds=30
description: Record a take with an event camera and a RealSense D435, then sync and tag it.

params:
  out: out              # gets dataset/
  devices: events-d435  # or your own file, from `evdata doctor --write`
  name: walk-{n}
  seconds: null         # by default until Ctrl-C
  camchain: null        # Kalibr calibration of the event camera against the colour camera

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
  - tag
