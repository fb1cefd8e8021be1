_target_: riskrl.LocalUCB
