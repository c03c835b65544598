"""The one HTTP client: addresses, TLS, proxies, waiting on 429, and limits on size."""
