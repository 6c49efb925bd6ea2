"""Networks, losses, optimizers and the update."""
