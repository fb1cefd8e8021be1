_target_: riskrl.MeanSemideviation
