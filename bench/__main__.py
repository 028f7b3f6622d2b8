"""Usage: ./run bench [NAME] [ARGUMENTS]

  speed       Each interface beside its baselines (the default when only options are given)
  quality     The lists beside other libraries', on the same probes
  replay      The same probes through a running service's HTTP calls
  baskets     Households' next baskets, beside what they have bought most often
  predictors  The rating predictors beside Surprise called directly
  extremes    Everyone else's waiting times beside one huge user and one huge item
  live        A live rating beside hides, a large catalogue load and an import
  scale       Several agents beside one, and a large store on Redis Cluster

With no arguments it runs speed, then quality. Each takes --help."""

import importlib
import sys

NAMES = ("speed", "quality", "replay", "baskets", "predictors", "extremes", "live", "scale")

arguments = sys.argv[1:]
if arguments in (["-h"], ["--help"]):
    print(__doc__)
    sys.exit()
chosen = (
    [arguments.pop(0)] if arguments and arguments[0] in NAMES else NAMES[: 1 if arguments else 2]
)
for name in chosen:
    sys.argv = [f"./run bench {name}", *arguments]
    importlib.import_module(f"bench.{name}").main()
