import tracemalloc


def traced(function, *arguments, **options):
    """Return a call's result, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return function(*arguments, **options), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
