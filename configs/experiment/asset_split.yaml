# @package _global_
defaults:
  - override /env: three_assets
  - override /risk: mean_semideviation
  - override /policy: dirichlet
