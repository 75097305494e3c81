"""One folder for each feature. A feature may use the core, and the core imports no feature."""
