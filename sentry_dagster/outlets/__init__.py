"""Sends alerts to webhooks."""
