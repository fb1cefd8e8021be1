_target_: riskrl.Wang
aversion: 1.0
