_target_: riskrl.OCE
loss: {_target_: torch.expm1}
