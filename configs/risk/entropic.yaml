_target_: riskrl.Entropic
aversion: 1.0
