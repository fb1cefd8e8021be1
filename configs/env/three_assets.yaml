_target_: riskrl.ThreeAssets
