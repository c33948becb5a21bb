# Digits, with the whole network adapting: one pass over the target.
#
#   ouda sweep benchmarks/digits.yaml data=DIR --out runs/digits
#
# DIR holds digits/{mnist,usps}-{train,test}.npz: `x`, the images as uint8, and `y`.
base:
  evaluate_every: 0

tasks:
  MNIST→USPS: {source: digits/mnist-train.npz, target: digits/usps-train.npz, test: digits/usps-test.npz}
  USPS→MNIST: {source: digits/usps-train.npz, target: digits/mnist-test.npz}

methods:
  source-only:
  sdaup:
  mcc-sfd: {method.iterations: 5}

grid:
  seed: [0, 1, 2]
