"""What a diff means, apart from any engine, and the SQL that works it out. Nothing here runs it."""
