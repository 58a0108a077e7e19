"""Policy gradients under exploration noise: the mean update, its fixed point, and training."""
