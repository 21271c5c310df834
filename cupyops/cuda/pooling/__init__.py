"""Max and average pooling, and unpooling."""
