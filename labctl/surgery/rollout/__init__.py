"""Writing a change to the hosts, proving that it runs, and rolling it back."""
