# @package _global_
defaults:
  - override /env: hedging
  - override /risk: cvar
risk:
  tail: 0.05
env:
  model: heston
  spot: 10
  strike: 10
  years: 0.0833333333
  horizon: 30
  drift: 0.1
  fee: 0
  share_fee: 0.005
  closing: true
