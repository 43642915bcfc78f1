# Two EVK4s on one clock, as for ball tracking. A cable runs from the master's sync out to the
# slave's sync in. Write evk4:SERIAL, from `evdata doctor`, so that the two never change places.
left:
  device: evk4
  clock: master
right:
  device: evk4
  clock: slave
