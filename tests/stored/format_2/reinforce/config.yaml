env:
  _target_: riskrl.Betting
  tokens: 16.0
  rounds: 6
  win: 0.8
risk:
  _target_: riskrl.CVaR
  tail: 0.5
policy:
  head: softmax
  body:
    _target_: riskrl.MLP
    _partial_: true
    hidden:
    - 4
learner:
  _target_: riskrl.Reinforce
  _partial_: true
  rate: 0.003
  updates: 200
constraint: null
objective: static
discount: 1.0
seed: 0
steps: 20000
eval_episodes: 100
device: auto
threads: 1
out: reinforce
