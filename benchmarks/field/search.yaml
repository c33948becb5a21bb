# Three values of each method's main setting, the first of them its authors'.
#
#   python benchmarks/field/prepare.py DATA runs/field-data
#   ouda sweep benchmarks/field/search.yaml data=runs/field-data --out runs/field-search \
#       backbone.weights=DATA/cifar10/resnet20.safetensors
#
# Run both in the folder of the README.
recipe: network.yaml

tasks:
  noise: {source: source.npz, target: shuffled-gaussian_noise.npz}

methods:
  tent: {grid: {method.optimizer.learning_rate: [0.001, 0.003, 0.01]}}
  eata: {grid: {method.optimizer.learning_rate: [0.005, 0.015, 0.05]}}
  sar: {grid: {method.optimizer.learning_rate: [0.00025, 0.0025, 0.025]}}
  roid: {grid: {method.optimizer.learning_rate: [0.001, 0.003, 0.01]}}
  shot: {method.adapt: all, grid: {method.optimizer.learning_rate: [0.01, 0.003, 0.03]}}
  rotta: {grid: {method.statistics_horizon: [1248, 312, 78]}}
  lame: {grid: {method.memories.laplacian.affinity: [rbf, knn, linear]}}
  cotta: {grid: {method.memories.teacher.momentum: [0.999, 0.99, 0.9]}}
