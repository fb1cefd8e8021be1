# @package _global_
defaults:
  - override /env: stat_arb
  - override /risk: cvar
objective: nested
risk:
  tail: 0.8
hydra:
  sweeper:
    params:
      risk.tail: 0.2,0.5,0.8,1
