_target_: riskrl.Portfolio
