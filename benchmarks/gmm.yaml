# Why CDAN and MCC lose accuracy when `gmm` takes the source's place, on Office-31's features.
#
#   ouda sweep benchmarks/gmm.yaml data=DIR --out runs/gmm
#
# DIR is as for office31.yaml. W→A is the longest stream, and loses most.
base:
  snapshots: []
  evaluate_every: 0

tasks:
  W→A: {source: office31-resnet50/webcam.npz, target: office31-resnet50/amazon.npz}

methods:
  mcc with nothing: {method: {name: mcc, source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  mcc with nothing, default step: {method: {name: mcc, source_free: true}}

  mcc-gmm: {method: {name: mcc, memories: [gmm], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  mcc-gmm, source's shares: {method: {name: mcc, memories: [{name: gmm, draw: source}], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  mcc-gmm with pull: {method: {name: mcc, memories: [gmm, pull], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  mcc-gmm, 2 iterations: {method: {name: mcc, memories: [gmm], source_free: true, iterations: 2, optimizer: {learning_rate: 0.01}}}
  mcc-gmm, default step: {method: {name: mcc, memories: [gmm], source_free: true}}

  cdan-gmm: {method: {name: cdan, memories: [gmm], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  cdan-gmm, source's shares: {method: {name: cdan, memories: [{name: gmm, draw: source}], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  cdan-gmm with pull: {method: {name: cdan, memories: [gmm, pull], source_free: true, iterations: 20, optimizer: {learning_rate: 0.01}}}
  cdan-gmm, 2 iterations: {method: {name: cdan, memories: [gmm], source_free: true, iterations: 2, optimizer: {learning_rate: 0.01}}}
  cdan-gmm, default step: {method: {name: cdan, memories: [gmm], source_free: true}}
