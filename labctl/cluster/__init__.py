"""The cluster engine: a store, its controllers, stand-ins and the scheduler, on a virtual clock. No I/O."""
