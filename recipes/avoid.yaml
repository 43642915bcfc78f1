# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run avoid 'events=raw/{name}.raw' 'depth=raw/{name}.bag' camchain=camchain.yaml
description: From recordings of events and depth to a tagged dataset and a fine-tuned avoidance policy.

params:
  events: null    # event files; they need no depth file if they hold depth too
  depth: null     # the depth camera's files, best with its colour frames
  camchain: null  # Kalibr calibration of the event camera and the colour or depth camera
  cameras: null   # cam0=events or cam0=rgb, if the resolutions do not tell
  out: out        # gets dataset/, run/ and report.html
  weights: null   # by default the shipped policy
  steps: null
  tag: null       # by default the next of v1, v2, ...

needs_one_of: [events]
dataset: ${out}/dataset

steps:
  - ingest:
      recording: "{name}"
      files: ["${events}", "${depth}"]
  - rig import:
      file: ${camchain}
      cameras: ${cameras}
    when: camchain
  - sync
  - label depth
  - split
  - tag:
      name: ${tag}
  - train avoid:
      out: ${out}/run
      weights: ${weights}
      steps: ${steps}
  - eval avoid:
      weights: ${out}/run
  - report:
      out: ${out}/report.html
      run: ${out}/run
