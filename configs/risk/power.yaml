_target_: riskrl.Power
exponent: 0.5
