_target_: riskrl.Spectral
spectrum: [1, 2, 3, 4]
