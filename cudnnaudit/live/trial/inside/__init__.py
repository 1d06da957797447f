"""What `tune` runs inside the program. The rules of `hook` hold here: Python 3.9, relative imports, and only torch."""
