# Filters each band of a multispectral image by itself, then mixes the bands. Depthwise layers
# would use only the diagonal of a GEMM's array, so a stencil wins.
name: denoiser
dtype: int8
input: {height: 48, width: 48, channels: 8}
layers:
  - {name: smooth, type: depthwise, kernel: 3, activation: relu}
  - {name: wide, type: depthwise, kernel: 3, dilation: 2, activation: relu}
  - {name: detail, type: depthwise, kernel: 3}
  - {name: restore, type: add, from: [smooth, detail]}
  - {name: mix, type: conv, filters: 3, kernel: 1}
