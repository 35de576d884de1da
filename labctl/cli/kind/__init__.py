"""`labctl kind ...`"""
