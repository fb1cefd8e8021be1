_target_: riskrl.Rodi
