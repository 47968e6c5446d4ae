"""The Python API: each module joins the other packages into one command."""
