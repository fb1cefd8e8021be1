env:
  _target_: riskrl.Coin
  horizon: 6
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
  _target_: riskrl.ActorCritic
  _partial_: true
  rate: 0.003
  critic: one_transition
constraint: null
objective: nested
discount: 1.0
seed: 0
steps: 100
eval_episodes: 20
device: auto
threads: 1
out: one_transition
