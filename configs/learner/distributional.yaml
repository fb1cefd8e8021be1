_target_: riskrl.Distributional
