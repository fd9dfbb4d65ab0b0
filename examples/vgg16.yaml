# VGG-16 (configuration D of Simonyan and Zisserman, 2014), with random weights.
# 15.5 billion MACs and 138 million weights. Try it with --dtype float32 too.
name: vgg16
dtype: int8
input: {height: 224, width: 224, channels: 3}
layers:
  - {name: conv1_1, type: conv, filters: 64, kernel: 3, activation: relu}
  - {name: conv1_2, type: conv, filters: 64, kernel: 3, activation: relu}
  - {name: pool1, type: maxpool, kernel: 2}
  - {name: conv2_1, type: conv, filters: 128, kernel: 3, activation: relu}
  - {name: conv2_2, type: conv, filters: 128, kernel: 3, activation: relu}
  - {name: pool2, type: maxpool, kernel: 2}
  - {name: conv3_1, type: conv, filters: 256, kernel: 3, activation: relu}
  - {name: conv3_2, type: conv, filters: 256, kernel: 3, activation: relu}
  - {name: conv3_3, type: conv, filters: 256, kernel: 3, activation: relu}
  - {name: pool3, type: maxpool, kernel: 2}
  - {name: conv4_1, type: conv, filters: 512, kernel: 3, activation: relu}
  - {name: conv4_2, type: conv, filters: 512, kernel: 3, activation: relu}
  - {name: conv4_3, type: conv, filters: 512, kernel: 3, activation: relu}
  - {name: pool4, type: maxpool, kernel: 2}
  - {name: conv5_1, type: conv, filters: 512, kernel: 3, activation: relu}
  - {name: conv5_2, type: conv, filters: 512, kernel: 3, activation: relu}
  - {name: conv5_3, type: conv, filters: 512, kernel: 3, activation: relu}
  - {name: pool5, type: maxpool, kernel: 2}
  - {name: fc6, type: dense, units: 4096, activation: relu}
  - {name: fc7, type: dense, units: 4096, activation: relu}
  - {name: fc8, type: dense, units: 1000}
  - {name: softmax, type: softmax}
