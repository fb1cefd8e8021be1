_target_: riskrl.RDEU
g: {_target_: torch.sqrt}
v: {_target_: torch.asinh}
