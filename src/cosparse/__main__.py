"""`python -m cosparse`."""

from .cli import main

raise SystemExit(main())
