_target_: riskrl.Inventory
