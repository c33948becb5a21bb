# Digits, with the whole network adapting.
#
#   ouda sweep benchmarks/digits.yaml data=DIR --out runs/digits
#
# DIR holds digits/{mnist,usps}-{train,test}.npz: `x`, the images as uint8, and `y`.
base:
  evaluate_every: 0
  snapshots: []

tasks:
  MNIST→USPS: {source: digits/mnist-train.npz, target: digits/usps-train.npz, test: digits/usps-test.npz}
  USPS→MNIST: {source: digits/usps-train.npz, target: digits/mnist-test.npz}

methods:
  # The recipes `usps-mnist` and `usps-mnist-offline`.
  sdaup: &plain
    backbone: {name: cnn, augment: false}
    method:
      name: sdaup
      aligners: {swd: {weight: 30}}
      optimizer: {name: adam, learning_rate: 0.0003, weight_decay: 0}
  sdaup, offline: {<<: *plain, stream: {name: epochs, epochs: 6}}
  sdaup, default settings: {backbone: {name: cnn, augment: false}, method: sdaup}

  # The first is the recipe `usps-mnist-augmented`.
  sdaup, augmented: {method: sdaup}
  mcc-sfd, augmented: {method: mcc-sfd, method.iterations: 5}

grid:
  seed: [0, 1, 2]
