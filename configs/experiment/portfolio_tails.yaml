# @package _global_
defaults:
  - override /env: portfolio
  - override /risk: cvar
objective: nested
risk:
  tail: 0.75
hydra:
  sweeper:
    params:
      risk.tail: 0.5,0.75,0.9,1
