"""The models, their layers and their pretrained weights."""
