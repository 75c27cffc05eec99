from deltalab.cli import main

raise SystemExit(main())
