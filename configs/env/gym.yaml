_target_: riskrl.GymEnv
id: ???
