import sys

from tests.kubeadm import lab

match sys.argv[1:]:
    case ["up", *own] if len(own) <= 1:
        sys.exit(lab.lacking() or lab.up(*own))
    case ["down"]:
        lab.down()
    case _:
        sys.exit("usage: python -m tests.kubeadm.lab up [DIR] | down")
