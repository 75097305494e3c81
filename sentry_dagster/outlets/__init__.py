"""Where results are sent: pull requests, catalogs and webhooks."""
