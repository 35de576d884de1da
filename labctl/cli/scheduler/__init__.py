"""`labctl scheduler ...`"""
