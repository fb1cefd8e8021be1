_target_: riskrl.Thompson
