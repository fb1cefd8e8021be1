_target_: riskrl.StatArb
