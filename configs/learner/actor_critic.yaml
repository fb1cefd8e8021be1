_target_: riskrl.ActorCritic
