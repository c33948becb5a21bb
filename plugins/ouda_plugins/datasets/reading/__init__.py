"""What the datasets share: text, names, labels, and files of images and arrays."""
