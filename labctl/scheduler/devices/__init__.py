"""The device allocator behind the DynamicResources plugin. It is imported only when a pod needs devices."""
