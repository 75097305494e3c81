"""Adopting the product: `init`, `doctor` and `backtest`."""
