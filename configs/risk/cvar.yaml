_target_: riskrl.CVaR
tail: 0.1
