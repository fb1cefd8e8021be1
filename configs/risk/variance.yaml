_target_: riskrl.Variance
