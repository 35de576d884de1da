"""The model on trial: random clusters go to both it and the real scheduler, and the answers are compared."""
