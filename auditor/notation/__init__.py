"""Model texts, in our terms or as R, SAS and Stata write them, read into values. Nothing is evaluated."""
