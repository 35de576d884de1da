"""The commands that run the simulator on a user's files, and `snapshot`, `doctor` and `conform`."""
