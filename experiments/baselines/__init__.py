"""Each job done the plain Keras way, or with the usual library. Each prints its seconds after imports as JSON."""
