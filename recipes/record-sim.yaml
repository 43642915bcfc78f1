# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run record-sim seed=2
description: Record a take of the simulated rig, then sync, label and tag it. Needs no hardware.

params:
  out: out  # gets dataset/
  seconds: 5
  seed: 1   # another seed is another flight

dataset: ${out}/dataset

steps:
  - record:
      streams: sim:${seed}
      seconds: ${seconds}
  - sync
  - label detect:
      classes: drone
  - label transfer
  - tag
