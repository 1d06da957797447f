"""One renderer for each output format. They judge nothing."""
