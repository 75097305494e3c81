"""The shop's own checks, beside the four that each protected table gets."""
