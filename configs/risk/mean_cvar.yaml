_target_: riskrl.MeanCVaR
tail: 0.1
weight: 0.5
