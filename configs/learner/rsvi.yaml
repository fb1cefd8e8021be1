_target_: riskrl.RSVI
