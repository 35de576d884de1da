"""A control-plane component: its static pod, its flags and how it starts."""
