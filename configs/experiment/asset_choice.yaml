# @package _global_
defaults:
  - override /env: three_assets
  - override /risk: mean_semideviation
  - override /learner: reinforce
hydra:
  sweeper:
    params:
      risk: mean,mean_semideviation,mean_std,cvar
