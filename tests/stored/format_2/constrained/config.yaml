env:
  _target_: riskrl.Betting
  tokens: 16.0
  rounds: 6
  win: 0.8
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
  _target_: riskrl.PPO
  _partial_: true
  rate: 0.005
  batch: null
  epochs: null
  minibatches: null
  clip: 0.2
  trace: null
  entropy: 0.15
  novelty: 0.3
constraint:
  _target_: riskrl.CVaR
  tail: 0.2
  limit: 10.0
objective: static
discount: 1.0
seed: 0
steps: 20000
eval_episodes: 100
device: auto
threads: 1
out: constrained
