"""Real public data as daily loads, and faults to put into them."""
