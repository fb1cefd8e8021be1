_target_: riskrl.Rapids
