# A workload of Roberts (2016), UCB/EECS-2016-53, at a branching factor of 9: level L has 9^L
# independent convolutions. Each level halves the image. See docs/results/roberts.md.
name: roberts_shrinking
dtype: float32
layers:
  - {name: w9, type: conv, filters: 1, kernel: 9, count: 1,
     input: {height: 512, width: 512, channels: 1}}
  - {name: w7, type: conv, filters: 1, kernel: 7, count: 9,
     input: {height: 256, width: 256, channels: 1}}
  - {name: w5, type: conv, filters: 1, kernel: 5, count: 81,
     input: {height: 128, width: 128, channels: 1}}
  - {name: w3, type: conv, filters: 1, kernel: 3, count: 729,
     input: {height: 64, width: 64, channels: 1}}
