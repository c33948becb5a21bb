# Does `sfd` help when the whole network trains? The SFD paper's settings, on a small `cnn`.
#
#   ouda sweep benchmarks/sfd-digits.yaml data=DIR --out runs/sfd-digits
#
# DIR is as for digits.yaml.
base:
  backbone: {name: cnn, augment: false}
  stream: {name: shuffled, samples: 792}  # 22 batches, as in the paper's A→W.
  evaluate_every: 3
  snapshots: []

tasks:
  USPS→MNIST: {source: digits/usps-train.npz, target: digits/mnist-test.npz}

methods:
  dann:
  dann-sfd: {grid: &alphas {method.memories.sfd.weight: [0.1, 1, 10]}}
  cdan:
  cdan-sfd: {grid: *alphas}
  mcc:
  mcc-sfd: {grid: *alphas}

  # With ten times the paper's rate for the convolutions, there is more to forget.
  mcc, fast: {method: {name: mcc, optimizer: &fast {body_factor: 1}}}
  mcc-sfd, fast: {method: {name: mcc-sfd, optimizer: *fast}}

grid:
  seed: [0, 1, 2]
