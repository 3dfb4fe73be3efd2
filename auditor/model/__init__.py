"""A mixed model as a value: its mean, its covariance terms and their kernels."""
