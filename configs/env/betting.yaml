_target_: riskrl.Betting
