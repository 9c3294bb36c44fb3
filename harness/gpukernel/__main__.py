import sys

from gpukernel.cli import main

sys.exit(main())
