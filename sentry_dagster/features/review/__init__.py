"""Reviews: a build of changed code, judged against production before it is merged."""
