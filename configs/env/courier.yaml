_target_: riskrl.Courier
