_target_: riskrl.Distortion
g: {_target_: torch.sqrt}
