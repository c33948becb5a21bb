# VisDA-2017, with the settings of the SDAUP paper. The whole ResNet-50 trains, so use a GPU.
# Not run in full. The data lies in $OUDA_DATA/visda. Its usual score is `balanced`, the mean over classes.
# The paper gives no rates, lengths, batch size, λ or τ, so those are our choices.
source: visda/train
target: visda/validation
backbone:
  name: timm
  model: resnet50.tv_in1k  # torchvision's first ImageNet weights
  train: all
  embedding: softmax
  optimizer: adam
  learning_rate: 0.0001
  label_smoothing: 0
  iterations: 10000
# Offline, as in the paper. Its code balances each batch by the target's labels; no stream here does.
stream: {name: epochs, epochs: 5, batch_size: 36}
method:
  # `geomloss` approximates the sliced distance. `sort` is exact and much faster.
  aligners: [{name: swd, weight: 10, projections: 100, solver: geomloss}]
  # `source` draws classes by the source's shares, as in the paper. `predicted` bears label shift better.
  memories: [{name: gmm, draw: source}]
  source_free: true
  iterations: 1
  optimizer: {name: adam, learning_rate: 0.0001}
