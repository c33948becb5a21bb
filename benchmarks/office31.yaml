# Office-31 on the features of a frozen ResNet-50.
#
#   ouda sweep benchmarks/office31.yaml data=DIR --out runs/office31
#
# DIR holds office31-resnet50/{amazon,dslr,webcam}.npz: `x`, the pooled output of timm's resnet50.a1_in1k
# (short side 256, centre crop 224), `y` and `classes`.
base:
  snapshots: []

tasks:
  A→W: {source: office31-resnet50/amazon.npz, target: office31-resnet50/webcam.npz}
  D→W: {source: office31-resnet50/dslr.npz, target: office31-resnet50/webcam.npz}
  W→D: {source: office31-resnet50/webcam.npz, target: office31-resnet50/dslr.npz}
  A→D: {source: office31-resnet50/amazon.npz, target: office31-resnet50/dslr.npz}
  D→A: {source: office31-resnet50/dslr.npz, target: office31-resnet50/amazon.npz}
  W→A: {source: office31-resnet50/webcam.npz, target: office31-resnet50/amazon.npz}

methods:
  source-only:

  dann:
  dann-sfd:
  dann-ewc: {method: {name: dann, memories: [ewc]}}
  # With `gmm`, each keeps the step that it takes beside the source. gmm.yaml has the default one.
  dann-gmm: {method: {name: dann, memories: [gmm], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}

  cdan:
  cdan-sfd:
  cdan-ewc: {method: {name: cdan, memories: [ewc]}}
  cdan-gmm: {method: {name: cdan, memories: [gmm], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}

  mcc:
  mcc-sfd:
  mcc-ewc:
  mcc-gmm: {method: {name: mcc, memories: [gmm], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}

  sdaup:
  sdaup-offline:
    method: {name: sdaup, iterations: 1}
    stream: {name: epochs, epochs: 10}

  # α is the weight of source feature distillation.
  dann-sfd α: {method: dann-sfd, tasks: [A→W], grid: &alphas {method.memories.sfd.weight: [0.1, 0.5, 1, 5, 10]}}
  cdan-sfd α: {method: cdan-sfd, tasks: [A→W], grid: *alphas}
  mcc-sfd α: {method: mcc-sfd, tasks: [A→W], grid: *alphas}

grid:
  seed: [0, 1, 2]
