"""The web page inside a notebook's cell. A kernel has imported these modules, and nothing else needs them."""

import sys

_HEIGHT = 800


def in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def in_colab() -> bool:
    return in_notebook() and "google.colab" in sys.modules


def show_in_cell(url: str, port: int) -> None:
    if in_colab():
        from google.colab import output

        # The kernel is on Google's machine, so the browser reaches its ports only through Colab.
        output.serve_kernel_port_as_iframe(port, height=str(_HEIGHT))
    else:
        from IPython.display import IFrame, display

        display(IFrame(url, "100%", _HEIGHT, extras=['allow="camera"']))
