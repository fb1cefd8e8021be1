_target_: riskrl.Gini
weight: 0.5
