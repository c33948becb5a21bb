# Trains on digits drawn from fonts, and adapts to handwritten ones. Downloads nothing.
source: demo/fonts
target: demo/handwritten
backbone: {name: cnn, size: 16}
