source: demo/fonts
target: demo/handwritten
backbone: {name: cnn, size: 16}
method:
  aligners: [swd]
  memories: [{name: reservoir, per_class: 50}]
  source_free: true
  iterations: 5
