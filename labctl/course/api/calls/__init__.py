"""The methods of `Lab`, grouped by subject. To add a group, add a file here and make its class a base of `Lab`."""
