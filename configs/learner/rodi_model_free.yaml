_target_: riskrl.RodiModelFree
