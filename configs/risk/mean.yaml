_target_: riskrl.Mean
