"""The errors and warnings that neuromvica raises on purpose."""


class InputError(ValueError):
    """A file or argument cannot be used. The message names it, the cause and the remedy."""


class NeuromvicaWarning(UserWarning):
    """Base class of every neuromvica warning."""


class DataWarning(NeuromvicaWarning):
    """The data can be analysed, but something about them bears on the result."""


class FitWarning(NeuromvicaWarning):
    """The fit finished, but did not converge or did not find what was asked for."""


class InSampleWarning(NeuromvicaWarning):
    """A score was computed on the data that the model was fitted on, so it is inflated."""
