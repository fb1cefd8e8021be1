env:
  _target_: riskrl.Coin
  horizon: 6
risk:
  _target_: riskrl.Entropic
  aversion: 1.0
policy:
  head: softmax
  body:
    _target_: riskrl.MLP
    _partial_: true
    hidden:
    - 4
learner:
  _target_: riskrl.Rodi
  _partial_: true
  scale: null
  miss: 0.05
  replicas: 1
constraint: null
objective: static
discount: 1.0
seed: 0
steps: 30
eval_episodes: 20
device: auto
threads: 1
out: rodi
