"""Schemas compared, locked in contracts and declared: pure logic, with no engine behind it."""
