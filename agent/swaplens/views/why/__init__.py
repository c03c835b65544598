"""The screens of `why`."""
