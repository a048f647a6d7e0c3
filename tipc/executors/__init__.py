"""Holds the back ends that start jobs. `registry` lists them."""
