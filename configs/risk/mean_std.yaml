_target_: riskrl.MeanStd
