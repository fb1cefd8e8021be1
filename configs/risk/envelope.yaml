_target_: riskrl.Envelope
constraints:
  _target_: ???
