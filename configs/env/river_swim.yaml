_target_: riskrl.RiverSwim
