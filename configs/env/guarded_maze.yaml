_target_: riskrl.GuardedMaze
