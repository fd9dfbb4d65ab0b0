# A workload of Roberts (2016), UCB/EECS-2016-53, at a branching factor of 4: level L has 4^L
# independent convolutions. Every level keeps the image at 512 by 512. See docs/results/roberts.md.
name: roberts_constant
dtype: float32
layers:
  - {name: w9, type: conv, filters: 1, kernel: 9, count: 1,
     input: {height: 512, width: 512, channels: 1}}
  - {name: w7, type: conv, filters: 1, kernel: 7, count: 4,
     input: {height: 512, width: 512, channels: 1}}
  - {name: w5, type: conv, filters: 1, kernel: 5, count: 16,
     input: {height: 512, width: 512, channels: 1}}
  - {name: w3, type: conv, filters: 1, kernel: 3, count: 64,
     input: {height: 512, width: 512, channels: 1}}
