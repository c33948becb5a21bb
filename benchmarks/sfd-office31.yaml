# Does `sfd` help when the whole network trains? The SFD paper's settings, on a ResNet-18 at 96 pixels.
#
#   ouda sweep benchmarks/sfd-office31.yaml data=DIR --out runs/sfd-office31
#
# DIR holds office31/{amazon,dslr,webcam}/images, as published. Each of the 5,040 iterations takes a second on a CPU.
recipe: office31
base:
  backbone.model: resnet18.tv_in1k  # torchvision's weights, as in the paper
  backbone.size: 96
  backbone.iterations: 500
  precision: bfloat16  # Nearly twice as fast on a CPU that computes in it. On another, choose float32.
  stream.samples: 498  # All of dslr, and as many of the others.
  evaluate_every: 2
  snapshots: []

tasks:
  A→W: {source: office31/amazon/images, target: office31/webcam/images}
  A→D: {source: office31/amazon/images, target: office31/dslr/images, method.optimizer.learning_rate: 0.003}
  W→A: {source: office31/webcam/images, target: office31/amazon/images}

methods: [dann, dann-sfd, cdan, cdan-sfd, mcc, mcc-sfd]
