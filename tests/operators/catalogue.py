"""Small calls of every public operator, from each family's `cases.py`, and choices among them.

A test that holds for all operators chooses by roles and parameters, so it meets a new one unasked.
"""

from tests.families import gathered

SIZE_PARAMETERS = ("kernel_size", "stride", "dilation", "output_size", "groups")
PADDING_PARAMETERS = ("padding", "output_padding")


def catalogue(batch):
    return gathered("cases", "catalogue", batch)


def each_operator(calls):
    """Return the first call of each function, and of its 3-D form if that has the same name."""
    firsts = {}
    for call in calls:
        firsts.setdefault((call.name, call.label == "3d"), call)
    return list(firsts.values())


def select(*stems):
    return [call for call in EACH_OPERATOR if call.stem in stems]


def taking(*parameters):
    """Return a call of each operator that has any of these parameters."""
    return [call for call in EACH_OPERATOR if call.parameters.keys() & parameters]


def sizes_of(call):
    """Name the parameters that are sizes or padding, whether or not the call gives them."""
    return [key for key in call.parameters if key in SIZE_PARAMETERS + PADDING_PARAMETERS]


def takes_integers(call):
    return bool(call.inputs) and all("i" in call.role(key).kinds for key in call.inputs)


CATALOGUE = catalogue(batch=2)
DIFFERENTIABLE = [call for call in CATALOGUE if call.inputs]
EACH_OPERATOR = each_operator(CATALOGUE)
SPATIAL = [call for call in EACH_OPERATOR if sizes_of(call)]
# The stems that only move values, and so are exact in every dtype.
SELECTING = gathered("cases", "SELECTING")
