"""Each result as a page of blocks, which `html` and `markdown` then print."""
