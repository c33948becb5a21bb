# Office-31, with the settings of the SFD paper. The whole ResNet-50 trains, so use a GPU.
# Not run in full. The data lies in $OUDA_DATA/office31; its domains are amazon, dslr and webcam.
source: office31/amazon
target: office31/webcam
backbone:
  name: timm
  model: resnet50.tv_in1k  # torchvision's first ImageNet weights
  train: all
  embedding: linear
  bottleneck: 256
  label_smoothing: 0
  iterations: 5000  # Our choice, as is the cosine decay: the paper does not describe the source stage.
stream: {name: shuffled, batch_size: 36}
method:
  name: mcc-sfd  # The paper also has dann, cdan and mcc, each alone and with -sfd.
  iterations: 20  # The paper's "epochs".
  statistics: batch
  # The paper anneals the rate, but in its code the rate hardly moves. Here it is constant.
  optimizer: {name: sgd, learning_rate: 0.01, body_factor: 0.1, momentum: 0.9, weight_decay: 0.001}
evaluate_every: 1  # The paper's mean is over all steps.
