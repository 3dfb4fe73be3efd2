"""The factors of a covariance term. `base` says what a kernel must supply."""
