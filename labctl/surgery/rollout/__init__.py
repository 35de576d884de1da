"""Writing a change to the control-plane hosts, verifying that the component runs with it, and rolling it back."""
