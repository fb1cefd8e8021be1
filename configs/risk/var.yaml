_target_: riskrl.VaR
tail: 0.1
