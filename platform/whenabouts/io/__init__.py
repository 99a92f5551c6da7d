"""Files and URIs: atomic and safe writing, locks, format versions and the cache."""
