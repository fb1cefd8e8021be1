# @package _global_
defaults:
  - override /env: betting
  - override /risk: cvar
hydra:
  sweeper:
    params:
      risk.tail: 0.05,0.1,0.2,0.5,1
      seed: 0,1,2
