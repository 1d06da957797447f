"""What findings call the layers of each family."""

from cudnnaudit.model.names import ATTENTION, CONVOLUTION, MATMUL

LAYER_NOUNS = {CONVOLUTION: "convolution layer", MATMUL: "matrix layer", ATTENTION: "attention layer"}
