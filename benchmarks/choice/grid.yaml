# Three methods at four learning rates, for a validator to choose among. `python benchmarks/choice` runs it.
#
# The data is as for ../office31.yaml and ../digits.yaml.
base:
  method.iterations: 5
  evaluate_every: 0
  drift_probe: 2
  snapshots: []

tasks:
  A→W: {source: office31-resnet50/amazon.npz, target: office31-resnet50/webcam.npz}
  D→W: {source: office31-resnet50/dslr.npz, target: office31-resnet50/webcam.npz}
  W→D: {source: office31-resnet50/webcam.npz, target: office31-resnet50/dslr.npz}
  A→D: {source: office31-resnet50/amazon.npz, target: office31-resnet50/dslr.npz}
  D→A: {source: office31-resnet50/dslr.npz, target: office31-resnet50/amazon.npz}
  W→A: {source: office31-resnet50/webcam.npz, target: office31-resnet50/amazon.npz}
  MNIST→USPS: {source: digits/mnist-train.npz, target: digits/usps-test.npz}
  USPS→MNIST: {source: digits/usps-train.npz, target: digits/mnist-test.npz, stream.samples: 2007}

methods:
  mcc: {method: {aligners: [mcc], source_free: true}}
  entropy: {method: {aligners: [entropy], source_free: true}}
  dann:

grid:
  method.optimizer.learning_rate: [0.0001, 0.001, 0.01, 0.1]
  seed: [0]
