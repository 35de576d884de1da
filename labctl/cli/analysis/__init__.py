"""The commands that put questions to the model, or examine a target."""
