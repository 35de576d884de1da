"""`labctl local ...`"""
