# As the recipe `usps-mnist`, but with several passes over the target, which is the SDAUP paper's protocol.
source: usps/train
target: mnist/test
backbone: {name: cnn, augment: false}
stream: {name: epochs, epochs: 6}
method:
  name: sdaup
  aligners: {swd: {weight: 30}}
  optimizer: {name: adam, learning_rate: 0.0003, weight_decay: 0}
evaluate_every: 0
