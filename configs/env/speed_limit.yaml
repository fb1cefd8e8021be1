_target_: riskrl.SpeedLimit
