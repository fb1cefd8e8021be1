env:
  _target_: riskrl.GymEnv
  id: Pendulum-v1
  kwargs: {}
  max_steps: null
  workers: 0
  width: 256
  totals: null
risk:
  _target_: riskrl.CVaR
  tail: 0.2
policy:
  head: gaussian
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
constraint: null
objective: static
discount: 1.0
seed: 0
steps: 12000
eval_episodes: 100
device: auto
threads: 1
out: ppo
