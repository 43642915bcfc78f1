# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run drone events=davis.aedat4
#   evdata run drone 'events=raw/{name}.raw' 'video=raw/{name}.mp4' camchain=camchain.yaml
#   evdata run drone 'video=clips/*.mp4' detector=hf:facebook/detr-resnet-50
description: From raw recordings to a tagged, labelled dataset, a trained detector and a report.

params:
  events: null    # event files; they need no video if they hold frames too
  video: null     # videos; given alone, their events are simulated
  camchain: null  # Kalibr calibration, for events and video from two cameras
  cameras: null   # cam0=events or cam0=rgb, if the resolutions do not tell
  out: out        # gets dataset/, run/ and report.html
  detector: motion
  classes: drone
  weights: null   # fine-tune from these
  representation: null  # by default the histogram; stacked:bins=5, voxels, ...
  steps: null
  tag: null       # by default the next of v1, v2, ...

needs_one_of: [events, video]
dataset: ${out}/dataset

steps:
  - ingest:
      recording: "{name}"
      files: ["events=${events}", "rgb=${video}"]
    when: events
  - simulate video:
      recording: "{name}"
      video: ${video}
    unless: events
  - rig import:
      file: ${camchain}
      cameras: ${cameras}
    when: camchain
  - sync
  - label detect:
      detector: ${detector}
      classes: ${classes}
  - label transfer
  - split
  - tag:
      name: ${tag}
  - train drone:
      out: ${out}/run
      weights: ${weights}
      representation: ${representation}
      steps: ${steps}
  - eval drone:
      weights: ${out}/run
  - report:
      out: ${out}/report.html
      run: ${out}/run
