"""The methods of `Lab`, by what they change. A new family of calls is a file here, and a base of `Lab`."""
