_target_: riskrl.WeightedSum
terms:
  - {_target_: riskrl.Mean}
  - {_target_: riskrl.CVaR, tail: 0.1}
factors: [0.5, 0.5]
