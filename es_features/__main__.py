from es_features.cli import main

raise SystemExit(main())
