"""How much of a leaf is diseased: finding the leaf, then its lesions, by colour or from painted examples."""
