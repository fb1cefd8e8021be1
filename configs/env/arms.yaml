_target_: riskrl.Arms
costs: ???
