env:
  _target_: riskrl.Arms
  costs:
  - - 0
    - 1
  - - 0.4
risk:
  _target_: riskrl.CVaR
  tail: 0.1
policy:
  head: softmax
  body:
    _target_: riskrl.MLP
    _partial_: true
    hidden:
    - 4
learner:
  _target_: riskrl.Thompson
  _partial_: true
  replicas: 1
constraint: null
objective: static
discount: 1.0
seed: 0
steps: 10
eval_episodes: 20
device: auto
threads: 1
out: thompson
