"""Scripts for the rivals' own environment, which has PyTorch, timm, Zennit and CleanVision and not this package."""
