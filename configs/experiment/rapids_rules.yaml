# @package _global_
defaults:
  - override /env: rapids
  - override /risk: entropic
  - override /learner: rodi
risk:
  aversion: 0.7
learner:
  replicas: 20
  scale: 0.1
hydra:
  sweeper:
    params:
      learner: rodi,rodi_model_free,rodi_rep,rsvi2,rsvi,posterior_sampling
