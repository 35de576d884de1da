"""Helpers that every other package may use: errors, stored formats, folders, file writing and progress reports."""
