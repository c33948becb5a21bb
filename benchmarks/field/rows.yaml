# `auto` beside the field's methods, on one network and the same streams.
#
#   python benchmarks/field/prepare.py DATA runs/field-data
#   ouda sweep benchmarks/field/rows.yaml data=runs/field-data --out runs/field-rows \
#       backbone.weights=DATA/cifar10/resnet20.safetensors
#
# Run both in the folder of the README.
recipe: network.yaml

tasks:
  shuffled:
    source: source.npz
    target: &shuffled [shuffled-gaussian_noise.npz, shuffled-defocus_blur.npz, shuffled-snow.npz, shuffled-contrast.npz]
  sorted:
    source: source.npz
    target: [sorted-gaussian_noise.npz, sorted-defocus_blur.npz, sorted-snow.npz, sorted-contrast.npz]
  imbalanced:
    source: source.npz
    target: [lopsided-gaussian_noise.npz, lopsided-defocus_blur.npz, lopsided-snow.npz, lopsided-contrast.npz]
  continual: {source: source.npz, target: *shuffled, stream.reset: false}
  one by one:
    source: source.npz
    target: one-by-one.npz
    stream.batch_size: 1
    # Without these two, the baselines would learn their statistics slowly, and `tent` far too fast.
    method.statistics_horizon: 100
    method.optimizer.full_batch: 32
  clean: {source: source.npz, target: shuffled-clean.npz}

# Each baseline has the best of its three settings in search.yaml.
methods:
  auto:
  mixed:
  thorough:
  bn:
  t3a:
  lame: {method.memories.laplacian.affinity: knn}
  tent: {method.optimizer.learning_rate: 0.01}
  eata: {method.optimizer.learning_rate: 0.015}
  sar: {method.optimizer.learning_rate: 0.025}
  roid: {method.optimizer.learning_rate: 0.01}
  shot: {method.adapt: all, method.optimizer.learning_rate: 0.03}
  lame, as published: {method: lame}
  rotta: {method.statistics_horizon: 1248}
  cotta: {method.memories.teacher.momentum: 0.99}

  # A rate that suits a short stream may be too high for one of many steps.
  tent, as published: {method: tent, tasks: &long [continual, one by one]}
  eata, as published: {method: eata, tasks: *long}
  sar, as published: {method: sar, tasks: *long}
  roid, as published: {method: roid, tasks: *long}
  shot, as published: {method: shot, method.adapt: all, tasks: *long}
