# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run ball 'left=raw/{name}-left.raw' 'right=raw/{name}-right.raw' camchain=camchain.yaml \
#       corners=left=212,640,1090,655,930,402,371,398
description: From two wired event cameras' files to 2D and 3D ball labels and a tuned tracker.

params:
  left: null      # each camera's event files
  right: null
  camchain: null  # calibration, with the left camera as cam0
  corners: null   # the table's, in a camera's pixels, as `rig world` takes them
  out: out        # gets dataset/, run/ and report.html
  weights: null   # label with these, and fine-tune from them
  steps: null
  tag: null       # by default the next of v1, v2, ...

needs_one_of: [left]
dataset: ${out}/dataset

steps:
  - ingest:
      recording: "{name}"
      files: ["left=${left}", "right=${right}"]
  - sync:
      stream: right
      wired_to: left
    when: right
  - rig import:
      file: ${camchain}
      cameras: [cam0=left, cam1=right]
    when: camchain
  - rig world:
      corners: ${corners}
    when: corners
  - label ball:
      weights: ${weights}
  - split
  - tag:
      name: ${tag}
  - train ball:
      out: ${out}/run
      weights: ${weights}
      steps: ${steps}
  - eval ball:
      weights: ${out}/run
  - report:
      out: ${out}/report.html
      run: ${out}/run
