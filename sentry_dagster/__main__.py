from sentry_dagster.cli.main import main

raise SystemExit(main())
