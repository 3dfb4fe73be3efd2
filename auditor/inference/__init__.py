"""What a design says of the fixed effects: their tests, their contrasts, and the cost of a wrong covariance."""
