"""Scripts for the rivals' own environment, which has PyTorch, timm and Zennit and not this package."""
