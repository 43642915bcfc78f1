# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run avoid-transfer out=transfer
description: Fine-tune the avoidance policy on simulated walks with another rig, against controls.

params:
  out: out  # gets dataset/, target/ and transfer/
  walks: 20  # a quarter are held out
  seconds: 3
  weights: null  # by default the shipped policy
  steps: null

dataset: ${out}/dataset

steps:
  - simulate walk:
      walks: ${walks}
      seconds: ${seconds}
      threshold: 0.3
      mismatch: 0.2
      noise_hz: 2
      hot_pixels: 40
  - simulate board:
      seconds: 6
      threshold: 0.3
      mismatch: 0.2
      noise_hz: 2
      hot_pixels: 40
  - target:
      folder: ${out}/target
  - calibrate:
      recording: board
      target: ${out}/target/aprilgrid.yaml
  - sync:
      recording: walk-*
  - label depth
  - split:
      val_share: 0.25
  - tag
  - study transfer:
      out: ${out}/transfer
      weights: ${weights}
      steps: ${steps}
