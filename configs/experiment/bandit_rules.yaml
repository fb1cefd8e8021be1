# @package _global_
defaults:
  - override /env: beta_arms
  - override /risk: cvar
risk:
  tail: 0.25
learner:
  replicas: 20
hydra:
  sweeper:
    params:
      learner: thompson,confidence_band,llc_ucb,glc_ucb
