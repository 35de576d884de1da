import sys

from tests.kubeadm import lab

match sys.argv[1:]:
    case ["up"]:
        sys.exit(lab.lacking() or lab.up())
    case ["down"]:
        lab.down()
    case _:
        sys.exit("usage: python -m tests.kubeadm.lab up | down")
