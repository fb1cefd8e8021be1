env:
  _target_: riskrl.Hedging
  option: call
  model: black_scholes
  spot: 1.0
  strike: 1.0
  years: 0.08
  horizon: 20
  volatility: 0.2
  drift: 0.0
  fee: 0.001
  share_fee: 0.0
  closing: false
  reversion: 9.0
  long_variance: 0.0625
  variance_volatility: 1.0
  correlation: -0.5
risk:
  _target_: riskrl.CVaR
  tail: 0.1
policy:
  head: gaussian
  body:
    _target_: riskrl.MLP
    _partial_: true
    hidden:
    - 4
learner:
  _target_: riskrl.Pathwise
  _partial_: true
  rate: 0.01
  updates: 300
  constant: false
constraint: null
objective: static
discount: 1.0
seed: 0
steps: 4000
eval_episodes: 20
device: auto
threads: 1
out: pathwise
