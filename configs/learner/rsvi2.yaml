_target_: riskrl.RSVI2
