import sys

from tests.kind import lab

if sys.argv[1:] not in (["up"], ["down"]):
    sys.exit(lab.__doc__)
if reason := lab.lacking():
    sys.exit(reason)
getattr(lab, sys.argv[1])()
