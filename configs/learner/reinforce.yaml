_target_: riskrl.Reinforce
