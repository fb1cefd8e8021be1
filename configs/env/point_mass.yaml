_target_: riskrl.PointMass
