# The shape of MLPerf Tiny's anomaly detector, with random weights: dense layers only.
name: autoencoder
dtype: int8
input: {height: 1, width: 1, channels: 640}
layers:
  - {name: encode1, type: dense, units: 128, activation: relu}
  - {name: encode2, type: dense, units: 128, activation: relu}
  - {name: encode3, type: dense, units: 128, activation: relu}
  - {name: encode4, type: dense, units: 128, activation: relu}
  - {name: code, type: dense, units: 8, activation: relu}
  - {name: decode1, type: dense, units: 128, activation: relu}
  - {name: decode2, type: dense, units: 128, activation: relu}
  - {name: decode3, type: dense, units: 128, activation: relu}
  - {name: decode4, type: dense, units: 128, activation: relu}
  - {name: output, type: dense, units: 640}
