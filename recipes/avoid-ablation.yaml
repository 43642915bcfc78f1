# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run avoid-ablation out=pretrain
#
# It uses the flights of avoid-pretrain, if they are in the same folder.
description: Repeat the avoidance paper's ablations and its speed sweep.

params:
  out: out  # gets dataset/ and ablation/
  flights: 60
  steps: 1500
  forests: 30
  distance: 10

dataset: ${out}/dataset

steps:
  - simulate forest:
      flights: ${flights}
      slowest: 1
      seed: 900000
  - split:
      val_share: 0.1
  - study ablation:
      out: ${out}/ablation
      steps: ${steps}
      forests: ${forests}
      distance: ${distance}
