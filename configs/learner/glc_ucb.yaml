_target_: riskrl.GlobalUCB
