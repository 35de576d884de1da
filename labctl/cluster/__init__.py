"""The simulated cluster: an object store, controllers, a fake kubelet and the scheduler, on a virtual clock.

Nothing in this package does I/O.
"""
