"""One benchmark a module, each with a `main`. `python -m benchmarks` lists them."""
