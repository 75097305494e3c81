"""What the product does, as functions of a `Project`. `Sentry` is their front."""
