_target_: riskrl.DualPower
exponent: 3
