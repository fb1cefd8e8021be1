_target_: riskrl.Pathwise
