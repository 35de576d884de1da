"""What `simulate --check` fails on."""
