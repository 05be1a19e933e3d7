"""Matrix products and convolutions, with their gradients."""
