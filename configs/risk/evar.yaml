_target_: riskrl.EVaR
tail: 0.1
