"""The scheduler model: queue, cycle and plugins. No I/O."""
