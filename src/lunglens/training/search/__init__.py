"""EDLNet's search: which backbones, which features, and which classifier."""
