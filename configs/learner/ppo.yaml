_target_: riskrl.PPO
