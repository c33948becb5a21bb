# SVHN to MNIST, with the settings of the SDAUP paper: VGG16 from random weights. Use a GPU.
# Not run in full. The data lies in $OUDA_DATA/svhn and $OUDA_DATA/mnist; `download: true` fetches it.
# The paper gives no rates, lengths, batch size, λ or τ, so those are our choices.
source: svhn/train
target: mnist/train
test: mnist/test
backbone:
  name: torchvision
  model: vgg16
  pretrained: false
  size: 32  # The paper has 28, but VGG16 halves an image five times, so 32 is its least.
  train: all
  embedding: softmax
  optimizer: adam
  learning_rate: 0.0001
  body_factor: 1
  label_smoothing: 0
  augment: false
  batch_size: 128
  iterations: 10000
# Offline, as in the paper. Its code balances each batch by the target's labels; no stream here does.
stream: {name: epochs, epochs: 10, batch_size: 128}
method:
  aligners: [{name: swd, weight: 10, projections: 100}]
  # `source` draws classes by the source's shares, as in the paper. `predicted` bears label shift better.
  memories: [{name: gmm, draw: source}]
  source_free: true
  iterations: 1
  optimizer: {name: adam, learning_rate: 0.0001, body_factor: 1}
