# yaml-language-server: $schema=../schemas/recipe.json
#
#   evdata run ball-flights 'flights=measured/{name}.csv'
description: Tune the ball's filter on 3D flights that another system measured.

params:
  flights: null  # tables of time, x, y and z, in metres, with z up from the table
  out: out       # gets dataset/, run/ and report.html
  weights: null  # fine-tune from these
  tag: null      # by default the next of v1, v2, ...

needs_one_of: [flights]
dataset: ${out}/dataset

steps:
  - ingest:
      recording: "{name}"
      files: ["${flights}"]
  - split
  - tag:
      name: ${tag}
  - train ball:
      out: ${out}/run
      weights: ${weights}
  - eval ball:
      weights: ${out}/run
  - report:
      out: ${out}/report.html
      run: ${out}/run
