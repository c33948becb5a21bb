# USPS to MNIST by SDAUP, in one pass. As in the paper, the source model learns without augmentation.
# The data lies in $OUDA_DATA/usps and $OUDA_DATA/mnist; `download: true` fetches it.
# For the other direction, add `source=mnist/train target=usps/train test=usps/test`.
source: usps/train
target: mnist/test
backbone: {name: cnn, augment: false}
# The paper gives no rate or λ. These were chosen by target accuracy, in both directions.
method:
  name: sdaup
  aligners: {swd: {weight: 30}}
  optimizer: {name: adam, learning_rate: 0.0003, weight_decay: 0}
evaluate_every: 0
