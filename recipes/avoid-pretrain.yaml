# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run avoid-pretrain out=pretrain
#
# With the defaults, run/model.pt and run/model.onnx are the policy that evdata ships.
description: Pre-train an avoidance policy on simulated flights, with DAgger, and fly it.

params:
  out: out  # gets dataset/, run/ and paths.png
  flights: 60  # of 8 s and about 70 MB each
  preset: small
  head: null
  steps: 12000
  dagger: 200
  forests: 100

dataset: ${out}/dataset

steps:
  - simulate forest:
      flights: ${flights}
      slowest: 1
      seed: 900000  # leaves the first forests unseen, for scoring depth
  - split:
      val_share: 0.1
  - tag
  - train avoid:
      out: ${out}/run
      preset: ${preset}
      head: ${head}
      steps: ${steps}
      dagger: ${dagger}
      learning_rate: 0.004
  - eval avoid:
      weights: ${out}/run
      forests: ${forests}
      plot: ${out}/paths.png
