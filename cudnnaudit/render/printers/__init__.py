"""Each prints any page in one format, and knows nothing of audits."""
