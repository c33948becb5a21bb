# Does `sfd` help when the whole network trains? The SFD paper's settings, on a ResNet-18 at 96 pixels.
#
#   ouda sweep benchmarks/sfd-office31.yaml data=DIR --out runs/sfd-office31
#
# DIR holds office31/{amazon,dslr,webcam}/images, as published. Each of the 6,960 iterations takes seconds on a CPU.
recipe: office31
base:
  backbone.model: resnet18.a1_in1k
  backbone.size: 96
  backbone.iterations: 500
  stream.samples: 795  # All of webcam and dslr, and as many of amazon.
  evaluate_every: 3
  snapshots: []

tasks:
  A→W: {source: office31/amazon/images, target: office31/webcam/images}
  A→D: {source: office31/amazon/images, target: office31/dslr/images, method.optimizer.learning_rate: 0.003}
  W→A: {source: office31/webcam/images, target: office31/amazon/images}

methods: [dann, dann-sfd, cdan, cdan-sfd, mcc, mcc-sfd]
