"""What all other packages use: failures, stored formats, folders and progress."""
