_target_: riskrl.ConfidenceBand
