_target_: riskrl.Coin
