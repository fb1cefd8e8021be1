_target_: riskrl.MeanVariance
weight: 1.0
