_target_: riskrl.BetaArms
