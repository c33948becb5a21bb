# As the recipe `usps-mnist`, but with our defaults. The source model learns with augmentation, and starts far higher.
source: usps/train
target: mnist/test
backbone: cnn
method: sdaup
evaluate_every: 0
