# What the two sweeps share: a trained CIFAR-10 ResNet-20, and no more evaluation than they need.
backbone:
  name: module
  factory: benchmarks.auto.outside.networks:untrained_resnet
  preprocessing: {size: [32, 32], mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225]}
stream: {name: continual, reset: true, shuffle: false}  # The files are in the order of their stream.
evaluate_every: 0
snapshots: []
drift_probe: 2
