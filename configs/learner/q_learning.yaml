_target_: riskrl.QLearning
