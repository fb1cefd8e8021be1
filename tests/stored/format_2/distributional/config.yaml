env:
  _target_: riskrl.Coin
  horizon: 6
risk:
  _target_: riskrl.Mean
policy:
  head: softmax
  body:
    _target_: riskrl.MLP
    _partial_: true
    hidden:
    - 4
learner:
  _target_: riskrl.Distributional
  _partial_: true
  rate: 0.003
  reuse: 40
constraint: null
objective: static
discount: 1.0
seed: 0
steps: 100
eval_episodes: 20
device: auto
threads: 1
out: distributional
