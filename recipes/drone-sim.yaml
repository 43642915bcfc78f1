# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run drone-sim flights=20 out=pretrain
description: Pre-train a detector on simulated flights and their true boxes, with no input files.

params:
  out: out  # gets dataset/, run/ and report.html
  flights: 5
  seconds: 5
  steps: null

dataset: ${out}/dataset

steps:
  - simulate drone:
      flights: ${flights}
      seconds: ${seconds}
  - sync
  - split
  - tag
  - train drone:
      out: ${out}/run
      labels: truth.events
      steps: ${steps}
  - eval drone:
      weights: ${out}/run
  - report:
      out: ${out}/report.html
      run: ${out}/run
