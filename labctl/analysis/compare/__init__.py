"""What two configs do with the same pods, and whether the difference is more than chance."""
