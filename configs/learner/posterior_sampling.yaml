_target_: riskrl.PosteriorSampling
