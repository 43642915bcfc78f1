# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run ball-sim rallies=12 out=pretrain
description: Pre-train ball tracking on simulated rallies and their truth, with no input files.

params:
  out: out  # gets dataset/, run/ and report.html
  rallies: 4
  seconds: 2
  steps: null

dataset: ${out}/dataset

steps:
  - simulate ball:
      rallies: ${rallies}
      seconds: ${seconds}
  - label ball
  - split
  - tag
  - train ball:
      out: ${out}/run
      steps: ${steps}
  - eval ball:
      weights: ${out}/run
  - report:
      out: ${out}/report.html
      run: ${out}/run
