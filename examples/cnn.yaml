# A small image classifier with a residual block. Most of its work mixes many channels, in kernels
# of three sizes, so a GEMM wins.
name: cnn
dtype: int8
input: {height: 32, width: 32, channels: 3}
layers:
  - {name: stem, type: conv, filters: 32, kernel: 5, stride: 2, activation: relu}
  - {name: expand, type: conv, filters: 64, kernel: 1, activation: relu}
  - {name: pool, type: maxpool, kernel: 2}
  - {name: reduce, type: conv, filters: 32, kernel: 1}
  - {name: spatial, type: depthwise, kernel: 3, activation: relu}
  - {name: project, type: conv, filters: 32, kernel: 1}
  - {name: residual, type: add, from: [reduce, project]}
  - {name: head, type: conv, filters: 32, kernel: 3, stride: 2, activation: relu}
  - {name: mean, type: avgpool, kernel: global}
  - {name: classes, type: dense, units: 10}
  - {name: scores, type: softmax}
