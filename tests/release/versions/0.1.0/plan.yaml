version: 1
title: Upgrade the H100 pool to driver 580.95.05
description: Moves the pool to the 580 branch, which CUDA 13 needs.
targets:
  hosts: gpu[001-004]
procedure: simulated-driver
parameters:
  driver_version: 580.95.05
rollback:
  scope: failed
  recovery: ''
waves:
  canary: 1
  size: 4
  soak_minutes: 0
  gate: none
limits:
  max_out: 6
  drain_minutes: 240
  decision_minutes: 60
  held_nodes: skip
drain:
  jobs: wait
  signal: USR1
  interruptible: ''
  pods: wait
  reserve: none
suite: quick
window:
  name: Any time (demo)
  then: []
  occurrences: 1
emergency: ''
