"""What a code change touches: git, path globs, dbt and Asset Bundles. No code is ever run."""
