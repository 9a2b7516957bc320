"""Everything that Ergodica refuses raises one of these."""


class ErgodicaError(Exception):
    """The base of every refusal. The message says what to change."""


class ModelError(ErgodicaError, ValueError):
    """A model, its parameters, a formula or a starting point cannot be used."""


class DataError(ErgodicaError, ValueError):
    """A table, a file or a set of draws cannot be used."""


class SettingError(ErgodicaError, ValueError):
    """A sampler, a recipe or an option cannot be used."""


class ArgumentError(SettingError, TypeError):
    """A call has an unknown keyword, or an argument that is missing or of the wrong type."""


class MissingAttributeError(SettingError, AttributeError):
    """A fit was asked for what another kind of fit has, or none does."""


class FileError(ErgodicaError, OSError):
    """A saved fit or a checkpoint cannot be read or written, or belongs to another run."""
