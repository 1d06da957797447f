"""The logs of cuBLAS and cuBLASLt: `sieve` and `framing` find records, `calls` types them, `products` reads them."""
