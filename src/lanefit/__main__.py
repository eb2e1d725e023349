from lanefit.cli import main

raise SystemExit(main())
