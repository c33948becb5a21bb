# SDAUP with its paper's digit network, a VGG16 from random weights, at a size for a CPU.
#
#   ouda sweep benchmarks/digits-vgg16.yaml data=DIR --out runs/digits-vgg16
#
# DIR is as for digits.yaml.
recipe: svhn-mnist
base:
  backbone.batch_size: 36
  backbone.iterations: 1000
  method.memories.gmm.draw: predicted
  precision: bfloat16
  evaluate_every: 0
  snapshots: []

tasks:
  USPS→MNIST: {source: digits/usps-train.npz, target: digits/mnist-test.npz, test: null}
  MNIST→USPS: {source: digits/mnist-train.npz, target: digits/usps-train.npz, test: digits/usps-test.npz}

methods:
  sdaup: {stream: shuffled}
