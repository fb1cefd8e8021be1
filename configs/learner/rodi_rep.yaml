_target_: riskrl.RodiRep
