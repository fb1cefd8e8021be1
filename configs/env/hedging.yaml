_target_: riskrl.Hedging
